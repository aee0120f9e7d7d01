"""What `inspect` says of each stream: its source, rate, gaps and size."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from hilkit.logs.align import FASTEST_PERIOD, GAP
from hilkit.logs.columns import GROUPS
from hilkit.logs.recording import Stream, roll_and_pitch


@dataclass(frozen=True)
class Signal:
    source: str
    samples: int
    span: float  # s, by the file's own clock
    rate: float  # Hz between gaps
    gaps: int
    longest_gap: float  # s between two samples
    statistics: Mapping[str, Mapping[str, float]]  # the mean and rms of each part


def describe(quantity: str, stream: Stream) -> Signal:
    steps, interval = np.diff(stream.time), stream.interval
    ordinary = steps[steps <= GAP * max(interval, FASTEST_PERIOD)]
    if quantity == "attitude":
        parts = dict(zip(("roll", "pitch"), roll_and_pitch(stream.values), strict=True))
    else:  # a position's mean would say where the flight was
        names = () if quantity == "position" else GROUPS[quantity][0]
        parts = dict(zip(names, stream.values.T, strict=False))
    return Signal(
        stream.source,
        len(stream.time),
        float(np.ptp(stream.time)),
        float(1 / ordinary.mean()) if len(ordinary) else 0.0,
        len(steps) - len(ordinary),
        float(steps.max(initial=0)),
        {
            name: {"mean": float(part.mean()), "rms": float(np.sqrt(np.square(part).mean()))}
            for name, part in parts.items()
        },
    )
