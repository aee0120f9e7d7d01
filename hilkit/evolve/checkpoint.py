"""Checkpoint files: one JSON object, from which a run goes on exactly as it would have."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hilkit.errors import InputError
from hilkit.files import read_bytes, write_file
from hilkit.policy.network import Activation, Network, NetworkBuilder

FORMAT = "hilkit checkpoint"
FORMAT_VERSION = 1
MAX_CHECKPOINT_BYTES = 512 << 20
_MOST_STATES = 1 << 16


def save_checkpoint(path: Path, content: Mapping[str, Any]) -> None:
    record = {"format": FORMAT, "version": FORMAT_VERSION, **content}
    write_file(path, json.dumps(record, default=lambda array: array.tolist()))


@contextmanager
def opened_checkpoint(path: Path) -> Iterator[dict[str, Any]]:
    """Yield a checkpoint's content. Whatever the caller then finds missing or misshapen is damage."""
    content = read_bytes(path, MAX_CHECKPOINT_BYTES, "checkpoint")
    try:
        record = json.loads(content, parse_constant=_only_infinity)
        if record["format"] != FORMAT:
            raise ValueError(record["format"])
        if record["version"] > FORMAT_VERSION:
            raise InputError(
                f"the checkpoint {path} has the newer format {record['version']}: upgrade hilkit"
            )
        yield record
    except InputError:
        raise
    except (ValueError, TypeError, LookupError, AttributeError, OverflowError, RecursionError):
        raise InputError(f"{path} is not a checkpoint, or is damaged; delete it to start afresh") from None


def _only_infinity(name: str) -> float:
    """A member that has not flown yet costs infinity; no sound run holds NaN."""
    if name != "Infinity":
        raise ValueError(name)
    return float(name)


def saved_seed(path: Path) -> int:
    with opened_checkpoint(path) as record:
        return int(record["job"]["seed"])


def network_record(network: Network) -> dict[str, Any]:
    return {**network.topology._asdict(), "weights": network.weights}


def network_from_record(record: Mapping[str, Any]) -> Network:
    """Goes through the builder's checks, since compiled code trusts a topology."""
    if len(record["next_state"]) > _MOST_STATES:
        raise ValueError("too many states")
    builder = NetworkBuilder(len(record["next_state"]))
    links = list(zip(record["sources"], record["weights"], strict=True))
    for node, activation in enumerate(record["activations"]):
        builder.node(links[record["starts"][node] : record["starts"][node + 1]], Activation(activation))
    return builder.build(record["outputs"], record["next_state"])
