"""Studies as TOML files. Everything that a file names is read and checked before any work starts."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

from hilkit.campaign.family import FAMILIES, Family
from hilkit.campaign.flights import Learning
from hilkit.campaign.study import MAX_CASES, MAX_SEEDS, Study
from hilkit.errors import InputError
from hilkit.files import read_toml
from hilkit.flight.adapt import Adaptation
from hilkit.policy.policy import Policy, load_policy, shipped_names
from hilkit.sim.vehicle import TEMPEST
from hilkit.sim.vehicle_file import load_vehicle, unknown_key

Item = TypeVar("Item")

FORMAT_VERSION = 1
_KEYS = (
    "format",
    "name",
    "vehicles",
    "winds",
    "latencies",
    "policies",
    "strategies",
    "seeds",
    "aircraft",
    "episodes",
)
_COMMON_KEYS = ("adapt", "name", "policy", "fallback")
_OWN_KEYS = {
    "off": (),
    "select": ("library", "select_by", "trial_seconds"),
    "wind": ("one_shot",),
    "complete": ("one_shot",),
    "eant": (),
}
_STRATEGY_KEYS = (*_COMMON_KEYS, *dict.fromkeys(key for keys in _OWN_KEYS.values() for key in keys))


def load_study(path: Path | str) -> Study:
    """The files that a study names are looked for beside it."""
    path = Path(path)
    document = read_toml(path, "campaign file")
    with _within(f"cannot use the campaign file {path}"):
        return _Reader(path.parent).study(document, path.stem)


@contextmanager
def _within(place: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _wrong(value: Any, wanted: str) -> InputError:
    return InputError(f"{repr(value)[:60]} is not {wanted}")


def _text(value: Any) -> str:
    if not isinstance(value, str) or not value.isprintable() or not 0 < len(value.strip()) <= 500:
        raise _wrong(value, "a short line of text in quotes")
    return value.strip()


def _whole(value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, int | float) or value % 1 or abs(value) >= 2**63:
        raise _wrong(value, "a whole number")
    return int(value)


def _number(value: Any) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not abs(value) < 1e300:
        raise _wrong(value, "a finite number")
    return float(value)


def _flag(value: Any) -> bool:
    if not isinstance(value, bool):
        raise _wrong(value, "true or false")
    return value


def _choice(*choices: str) -> Callable[[Any], str]:
    def read(value: Any) -> str:
        if value not in choices:
            raise _wrong(value, f"one of {', '.join(choices)}")
        return value

    return read


def _list(read: Callable[[Any], Item]) -> Callable[[Any], list[Item]]:
    """A reader of lists, for which one item alone will also do."""

    def read_all(value: Any) -> list[Item]:
        items = value if isinstance(value, list) else [value]
        if not 0 < len(items) <= MAX_CASES:
            raise InputError(f"it lists {len(items):,} items, but needs 1 to {MAX_CASES:,}")
        if twice := [item for index, item in enumerate(items) if item in items[:index]]:
            raise InputError(f"it lists {repr(twice[0])[:60]} twice")
        return [read(item) for item in items]

    return read_all


def _wind(value: Any) -> tuple[float, float]:
    if not isinstance(value, list) or len(value) != 2:
        raise _wrong(value, "a wind [u, v]; write winds = [[3, -2], [0, 0]]")
    model = TEMPEST.fixing(wind_u=_number(value[0]), wind_v=_number(value[1]))
    return model.wind_u, model.wind_v


def _latency(value: Any) -> float:
    return TEMPEST.fixing(latency=_number(value)).latency


def _seeds(value: Any) -> list[int]:
    if isinstance(value, list):
        return _list(_whole)(value)
    if not 1 <= _whole(value) <= MAX_SEEDS:
        raise _wrong(value, f"a list of seeds, or a count of them from 1 to {MAX_SEEDS}")
    return list(range(_whole(value)))


def _seconds(value: Any) -> float:
    if not 1 <= _number(value) <= 600:
        raise _wrong(value, "from 1 to 600 seconds")
    return _number(value)


def _read(table: Mapping[str, Any], **readers: Callable[[Any], Any]) -> dict[str, Any]:
    """The values of those keys that a table has. An error names its key."""
    values = {}
    for key in (key for key in readers if key in table):
        with _within(key):
            values[key] = readers[key](table[key])
    return values


class _Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder

    def study(self, document: Mapping[str, Any], name: str) -> Study:
        version = document.get("format", FORMAT_VERSION)
        if version != FORMAT_VERSION:
            raise InputError(f"it has format {version!r}, and this hilkit reads format {FORMAT_VERSION}")
        for key in document:
            if key not in _KEYS:
                raise unknown_key(key, _KEYS, "it")
        values = _read(
            document,
            name=_text,
            winds=_list(_wind),
            latencies=_list(_latency),
            seeds=_seeds,
            aircraft=_whole,
            episodes=_whole,
            vehicles=lambda value: dict(_list(self._vehicle)(value)),
            policies=_list(lambda value: (_text(value).removesuffix(".onnx"), self._policy(value))),
            strategies=_list(self._strategy),
        )
        contenders: dict[str, Policy | Learning] = {}
        for label, contender in (*values.pop("policies", ()), *values.pop("strategies", ())):
            if label in contenders:
                raise InputError(f"two policies or strategies are called {label!r}; give a strategy a name")
            contenders[label] = contender
        return Study(contenders=contenders, **{"name": name, **values})

    def _path(self, value: Any, kind: str, names: list[str]) -> Path:
        path = self._folder / _text(value)
        if not path.suffix:
            raise _wrong(value, f"{kind} or one of {', '.join(names)}")
        return path

    def _vehicle(self, value: Any) -> tuple[str, Family]:
        name = _text(value)
        if name in FAMILIES:
            return name, FAMILIES[name]
        return name, Family(load_vehicle(self._path(name, "a vehicle file", list(FAMILIES))))

    def _policy(self, value: Any) -> Policy:
        name, shipped = _text(value), shipped_names()
        return load_policy(name if name in shipped else self._path(name, "an ONNX file", shipped))

    def _network(self, value: Any) -> Policy:
        """A strategy's policies fly in compiled code, which takes only those that are networks."""
        policy = self._policy(value)
        _ = policy.network
        return policy

    def _strategy(self, value: Any) -> tuple[str, Learning]:
        table = value if isinstance(value, dict) else {"adapt": value}
        for key in table:
            if key in _KEYS and key not in _STRATEGY_KEYS:
                raise InputError(f"{key} belongs at the top, before the first [[strategies]]")
            if key not in _STRATEGY_KEYS:
                raise unknown_key(key, _STRATEGY_KEYS, "a strategy")
        if "adapt" not in table:
            raise InputError(f"a strategy needs the key adapt: one of {', '.join(_OWN_KEYS)}")
        values = _read(
            table,
            adapt=_choice(*_OWN_KEYS),
            name=_text,
            policy=self._network,
            fallback=self._network,
            one_shot=_flag,
            library=lambda value: tuple(_list(self._network)(value)),
            select_by=_choice("trial", "model"),
            trial_seconds=_seconds,
        )
        adapt = values.pop("adapt")
        for key in values:
            if key not in (*_COMMON_KEYS, *_OWN_KEYS[adapt]):
                raise InputError(f"{key} has no meaning with adapt = {adapt!r}")
        label = values.pop("name", f"adapt {adapt}" + ", one-shot" * values.get("one_shot", False))
        policy, fallback = (values.pop(key, None) or load_policy("robust") for key in ("policy", "fallback"))
        return label, Learning(Adaptation(adapt, **values), policy, fallback)
