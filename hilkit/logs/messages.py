"""Collects the wanted fields of a log's messages, and its parameters, within a bound on memory."""

import math
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from hilkit.errors import InputError
from hilkit.logs.recording import Recording, Stopwatch, Stream
from hilkit.logs.swash import Mixer
from hilkit.state import Array

PLACE = "place in file"
MAX_MESSAGES = 500_000  # of one kind
_THINNEST = 0.051  # s between kept messages; sparser commands would spoil a fit
_MAX_PARAMETERS = 20_000
_MAX_CHANGES = 200
_MIXER_PREFIXES = ("H_S", "H_COL_M", "H_COL_C", "H_PHANG", "HS", "SERVO", "CA_S", "CA_HELI", "CA_MAX", "PWM_")


@dataclass
class _Kept:
    parts: dict[str, list[Array]]
    rows: int = 0
    seen: int = 0
    stride: int = 1
    stopwatch: Stopwatch = field(default_factory=Stopwatch)

    def take(self, which: slice) -> None:
        for key, parts in self.parts.items():
            self.parts[key] = [np.concatenate(parts)[which].copy()]
        self.rows = len(self.parts[PLACE][0])


@dataclass
class Messages:
    """Past `limit` messages of one kind, only every second is kept, then every fourth, and so on.

    Where that would leave too few in a second, every kind ends there and the rest is only timed.
    """

    clocks: Mapping[str, float]  # the fields that may stamp a message, and their seconds a count
    limit: int = field(default_factory=lambda: MAX_MESSAGES)
    counts: Counter[str] = field(default_factory=Counter)
    lost_bytes: int = 0
    parameters: dict[str, float] = field(default_factory=dict)  # each as it was first logged
    _changes: list[tuple[int, str, float]] = field(default_factory=list)
    _latest: dict[str, float] = field(default_factory=dict)
    _kept: dict[str, _Kept] = field(default_factory=dict)
    _end: float = math.inf  # the place of the last message that is kept
    _fullest: str | None = None  # the kind that ended them

    def add(self, name: str, columns: Mapping[str, Array], place: Array) -> None:
        columns = {**columns, PLACE: place}
        kept = self._kept.setdefault(name, _Kept({key: [] for key in columns}))
        if not len(place) or columns.keys() != kept.parts.keys():
            return
        room = int(np.searchsorted(place, self._end, side="right"))
        kept.stopwatch.add(self._stamps(columns))
        chosen = slice(-kept.seen % kept.stride, room, kept.stride)
        for key, values in columns.items():
            kept.parts[key].append(values[chosen].copy())
        kept.seen, kept.rows = kept.seen + room, kept.rows + len(place[chosen])
        while kept.rows > self.limit:
            if 2 * np.median(np.abs(np.diff(self._kept_stamps(kept)))) > _THINNEST:
                self._end_with(name)
            else:
                kept.take(slice(None, None, 2))
                kept.stride *= 2

    def _end_with(self, fullest: str) -> None:
        self._end, self._fullest = self.column(fullest, PLACE)[self.limit - 1], fullest
        for name, kept in self._kept.items():
            if kept.rows:
                kept.take(slice(np.searchsorted(self.column(name, PLACE), self._end, side="right")))

    def _stamps(self, columns: Mapping[str, Array]) -> Array:
        """Seconds on the first clock that is set, or NaN."""
        for key, seconds in self.clocks.items():
            if key in columns and columns[key].any():
                return columns[key] / (1 / seconds)
        return np.full(len(columns[PLACE]), np.nan)

    def _kept_stamps(self, kept: _Kept) -> Array:
        keys = kept.parts.keys() & {PLACE, *self.clocks}
        return self._stamps({key: np.concatenate(kept.parts[key]) for key in keys})

    def set_parameter(self, place: int, name: str, value: float) -> None:
        if len(self.parameters) < _MAX_PARAMETERS and math.isfinite(value):
            self.parameters.setdefault(name, value)
            changed = self._latest.get(name, value) != value and name.startswith(_MIXER_PREFIXES)
            if changed and len(self._changes) < _MAX_CHANGES:
                self._changes.append((place, name, value))
            self._latest[name] = value

    def fields(self, name: str) -> tuple[str, ...]:
        return tuple(self._kept[name].parts) if name in self._kept and self._kept[name].rows else ()

    def column(self, name: str, key: str) -> Array:
        return np.concatenate(self._kept[name].parts[key])

    def stream(
        self, name: str, keys: Sequence[str], scale: float = 1.0, clock: str | None = None
    ) -> Stream | None:
        """Fields of one kind of message, on its first clock that is set, or on the one that is named."""
        fields = self.fields(name)
        if not fields or not {*keys, clock or PLACE} <= set(fields):
            return None
        place = self.column(name, PLACE)
        if clock:
            time = self._stamps({clock: self.column(name, clock), PLACE: place})
        else:
            time = self._kept_stamps(self._kept[name])
        values = np.empty((len(place), len(keys)))
        for number, key in enumerate(keys):
            values[:, number] = self.column(name, key)
        values *= scale
        return Stream(name, time, values, place)

    def unmixed(
        self, outputs: Stream, build: Callable[[Mapping[str, float]], Mixer | None], recording: Recording
    ) -> Stream | None:
        """The commands behind servo outputs, by the parameters that were in force at each sample."""
        parameters = dict(self.parameters)
        actions = np.full((len(outputs.time), 4), np.nan)
        start, used = 0, None
        for place, changed, value in [*self._changes, (math.inf, "", 0.0)]:
            stop = int(np.searchsorted(outputs.place, place))
            try:
                mixer = build(parameters) if stop > start else None
            except InputError as error:
                recording.obstacles += [] if str(error) in recording.obstacles else [str(error)]
                mixer = None
            if mixer and max(mixer.channels) < outputs.values.shape[1]:
                used = mixer
                actions[start:stop] = mixer.unmix(outputs.values[start:stop])
            start, parameters[changed] = stop, value
        actions[np.abs(actions).max(axis=1) > 2.5] = np.nan  # outputs that are off, or damaged
        if used is None:
            return None
        if used.assumed:
            recording.notes.append(f"the log lacks {', '.join(used.assumed)}, so their defaults are assumed")
        source = f"{outputs.source}, less the {used.name} swash mixing"
        return replace(outputs, source=source, values=actions).take(np.isfinite(actions).all(axis=1))

    def recording(self, format: str) -> Recording:
        recording = Recording(format, counts=dict(self.counts), lost_bytes=self.lost_bytes)
        for name, kept in self._kept.items():
            if name == self._fullest:
                (used := Stopwatch()).add(self._kept_stamps(kept))
                recording.unread_seconds = max(kept.stopwatch.seconds - used.seconds, 0.0)
            if kept.stride > 1:
                recording.notes.append(f"only one sample in {kept.stride} of {name} is used, to save memory")
        return recording


def vehicle_of(mav_type: float) -> str:
    """The kind of vehicle for a MAV_TYPE."""
    kinds = {0: "unknown", 1: "fixed-wing aircraft", 2: "quadrotor", 3: "coaxial helicopter", 4: "helicopter"}
    kinds |= {10: "ground vehicle", 11: "boat", 12: "submarine"}
    kinds |= dict.fromkeys((13, 14, 15, 29, 35, 43), "multirotor") | dict.fromkeys(
        range(19, 26), "VTOL aircraft"
    )
    return kinds.get(int(mav_type), f"vehicle of MAVLink type {mav_type:g}")
