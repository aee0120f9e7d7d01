"""Puts a recording's streams on one forward-running clock and drops samples that cannot be true."""

from dataclasses import replace

import numpy as np

from hilkit.logs.recording import STATES, Recording, Stream
from hilkit.state import Array

_LEAP = 60.0  # s; a longer step forward is believed only if more samples follow it
_RESTART = 0.5  # s; a longer step back is a restart of the clock
_PAUSE = 10.0  # s left between the runs of a clock that restarted
# Generous, so that a stream in the wrong units reaches the checks, which can name the cause.
_LIMITS = {"attitude": 1.01, "rates": 5e3, "velocity": 1e5, "body_velocity": 1e5, "actions": 1e4}
_SPIKE = 50  # times the 99th-percentile step


def clean(recording: Recording) -> None:
    """Afterwards each stream's stamps increase and its values are finite."""
    streams = recording.streams
    before = {quantity: len(stream.time) for quantity, stream in streams.items()}
    timed = {
        quantity: _without_strays(stream) for quantity, stream in streams.items() if quantity not in STATES
    }
    timed = {quantity: stream for quantity, stream in timed.items() if len(stream.time)}
    states = {quantity: streams[quantity] for quantity in STATES if quantity in streams}
    streams.clear()
    if not timed:
        return
    clock = _Clock(timed.get("attitude") or next(iter(timed.values())))
    for quantity in list(timed):
        stream = _believable(quantity, clock.adopt(timed.pop(quantity)))
        if len(stream.time):
            streams[quantity] = stream
        if dropped := before[quantity] - len(stream.time):
            recording.notes.append(
                f"{dropped:,} of {before[quantity]:,} samples of {stream.source} were left out: "
                "their stamps were repeated or stray, or their values impossible"
            )
    streams.update({quantity: clock.adopt_states(stream) for quantity, stream in states.items()})
    if clock.restarts:
        recording.notes.append(
            f"the clock restarts {clock.restarts:,} time(s); its runs are put {_PAUSE:g} s apart"
        )


def _bounds(time: Array) -> Array:
    """Where each run of an unbroken clock starts, and where the last ends."""
    steps = np.diff(time)
    leap = max(_LEAP, 100 * float(np.median(steps))) if len(steps) else _LEAP
    return np.concatenate([[0], np.flatnonzero((steps < -_RESTART) | (steps > leap)) + 1, [len(time)]])


def _without_strays(stream: Stream) -> Stream:
    stream = stream.take(np.isfinite(stream.time) & (np.abs(stream.time) < 1e12))
    stream = stream.take(np.diff(stream.time, prepend=-np.inf) != 0)
    if len(stream.time) < 3:
        return stream
    earlier, time, later = stream.time[:-2], stream.time[1:-1], stream.time[2:]
    stray = (earlier < later) & ((time < earlier) | (time > later))
    stream = stream.take(np.concatenate([[True], ~stray, [True]]))
    lengths = np.diff(_bounds(stream.time))
    return stream.take(np.repeat(lengths >= min(3, lengths.max()), lengths))


class _Clock:
    """The runs of one stream's clock, laid end to end. Other streams find theirs by place in the file."""

    def __init__(self, reference: Stream) -> None:
        starts = np.concatenate([[0], np.flatnonzero(np.diff(reference.time) < -_RESTART) + 1])
        stops = np.append(starts[1:], len(reference.time))
        self.restarts = len(starts) - 1
        self._places = reference.place[starts[1:]]
        self._first, self._last = reference.time[starts], reference.time[stops - 1]
        self._shifts = np.concatenate([[0], np.cumsum(self._last[:-1] + _PAUSE - self._first[1:])])
        self._line = reference.place, reference.time + np.repeat(self._shifts, stops - starts)

    def adopt(self, stream: Stream) -> Stream:
        bounds = _bounds(stream.time)
        middles = stream.place[(bounds[:-1] + bounds[1:]) // 2]
        run = np.repeat(np.searchsorted(self._places, middles, side="right"), np.diff(bounds))
        margin = _PAUSE / 2 if self.restarts else _LEAP
        near = (stream.time > self._first[run] - margin) & (stream.time < self._last[run] + margin)
        stream = replace(stream, time=stream.time + self._shifts[run]).take(near)
        return stream.take(np.diff(np.maximum.accumulate(stream.time), prepend=-np.inf) > 0)

    def adopt_states(self, stream: Stream) -> Stream:
        """States keep their own stamps only where those are sound: there are too few to sift."""
        if self.restarts or not (np.diff(stream.time, prepend=-np.inf) >= 0).all():
            return replace(stream, time=np.interp(stream.place, *self._line))
        return stream


def _believable(quantity: str, stream: Stream) -> Stream:
    """A column that is empty throughout is missing; elsewhere a sample needs all its values."""
    present = np.isfinite(stream.values).any(axis=0)
    sound = (np.abs(stream.values[:, present]) <= _LIMITS.get(quantity, 1e8)).all(axis=1) & present.any()
    stream = stream.take(sound)
    if quantity == "attitude":
        stream = stream.take(np.abs(np.square(stream.values).sum(axis=1) - 1) < 0.02)
        # A quaternion and its negative are one attitude, but only one of them can be interpolated.
        flips = np.einsum("ij,ij->i", stream.values[1:], stream.values[:-1]) < 0
        stream.values[1:][np.cumsum(flips) % 2 == 1] *= -1
    if quantity in ("actions", "excitation") or len(stream.time) < 200:
        return stream
    spike = np.zeros(len(stream.time), bool)
    for column in stream.values.T:
        steps = np.diff(column)
        large = np.abs(steps) > max(_SPIKE * np.percentile(np.abs(steps), 99), 0.1)
        spike[1:-1] |= large[:-1] & large[1:] & (steps[:-1] * steps[1:] < 0)
    return stream.take(~spike)
