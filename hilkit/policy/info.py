"""What a policy file says of itself: how it was made and the conditions that it passed."""

import json
import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass

from hilkit.errors import InputError
from hilkit.state import ACTIONS, OBSERVATIONS, PERIOD

FORMAT_VERSION = 1
_VERSION_KEY = "hilkit_format_version"
_ORDERS = {"observation_order": ",".join(OBSERVATIONS), "action_order": ",".join(ACTIONS)}


@dataclass(frozen=True)
class Passed:
    """A test that a policy flew without a crash."""

    conditions: str
    max_latency: float  # s
    episodes: int
    mean_return: float
    min_latency: float = 0.0  # s: a policy that counts on a delay can crash without it


@dataclass(frozen=True)
class PolicyInfo:
    method: str = ""
    passed: tuple[Passed, ...] = ()


def to_metadata(info: PolicyInfo) -> dict[str, str]:
    """The entries of an ONNX file's `metadata_props`."""
    passed = [asdict(test) for test in info.passed]
    return {
        _VERSION_KEY: str(FORMAT_VERSION),
        "control_period": str(PERIOD),
        **_ORDERS,
        "method": info.method,
        "passed": json.dumps(passed, default=lambda scalar: scalar.item()),
    }


def from_metadata(metadata: Mapping[str, str], ours: bool) -> PolicyInfo:
    """Check a file's entries. Files from other tools may lack any; `ours` must have them all."""
    version = _number(metadata, _VERSION_KEY, FORMAT_VERSION)
    if version > FORMAT_VERSION:
        raise InputError(f"its format version {version:g} is newer than {FORMAT_VERSION}: upgrade hilkit")
    # The entries come last in the file, and a file that ends between two of them still parses.
    missing = [key for key in to_metadata(PolicyInfo()) if key not in metadata]
    if ours and missing:
        raise InputError(f"it is cut short or was edited: its metadata lacks {missing[0]}")
    period = _number(metadata, "control_period", PERIOD)
    if not math.isclose(period, PERIOD, rel_tol=1e-6):
        raise InputError(f"its control period is {period:g} s, but hilkit steps every {PERIOD} s")
    for key, order in _ORDERS.items():
        if metadata.get(key, order).replace(" ", "") != order:
            raise InputError(f"its {key} is {metadata[key][:80]!r}, not {order}")
    return PolicyInfo(metadata.get("method", ""), _passed(metadata.get("passed", "[]")))


def _number(metadata: Mapping[str, str], key: str, default: float) -> float:
    try:
        number = float(metadata.get(key, default))
    except ValueError:
        number = math.nan
    if not 0 < number < math.inf:
        raise InputError(f"its {key.replace('_', ' ')} {metadata[key][:40]!r} is not a positive number")
    return number


def _passed(text: str) -> tuple[Passed, ...]:
    try:
        passed = tuple(
            Passed(
                str(test["conditions"]),
                float(test["max_latency"]),
                int(test["episodes"]),
                float(test["mean_return"]),
                float(test.get("min_latency", 0.0)),
            )
            for test in json.loads(text)
        )
        if all(math.isfinite(test.min_latency + test.max_latency + test.mean_return) for test in passed):
            return passed
    except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
        pass
    raise InputError("its metadata entry `passed` is not a list of tests")
