"""What hilkit's own flight log holds, and its table."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.recfunctions import structured_to_unstructured

from hilkit.logs import layout
from hilkit.logs.airborne import flying
from hilkit.logs.align import complete
from hilkit.logs.recording import Recording
from hilkit.logs.table import FlightTable, runs
from hilkit.state import ACTIONS, OBSERVATIONS, PERIOD, Array


@dataclass(frozen=True)
class Event:
    time: float
    kind: str
    text: str
    numbers: Mapping[str, float]


@dataclass(frozen=True)
class Flown:
    """All that a hilkit log holds. Each array is structured, with the fields of its `layout` topic."""

    settings: Mapping[str, Any]
    ticks: Array
    truth: Array
    estimates: Mapping[str, Array]
    events: tuple[Event, ...]
    policies: Mapping[int, tuple[str, bytes]]  # for each index that ticks name, a name and an ONNX file


def columns(rows: Array, names: tuple[str, ...], prefix: str = "") -> Array:
    """Fields of a structured array, side by side."""
    return np.array(
        structured_to_unstructured(rows[list(layout.prefixed(prefix, names) if prefix else names)])
    )


def flown_table(flown: Flown, recording: Recording) -> FlightTable:
    """One row a tick. A tick that is missing, or whose state was stale, ends a segment."""
    time = flown.ticks["time"]
    advancing = np.diff(np.maximum.accumulate(time), prepend=-np.inf) > 0
    ticks = flown.ticks if advancing.all() else flown.ticks[advancing]
    time, observations, actions = ticks["time"].copy(), columns(ticks, OBSERVATIONS), columns(ticks, ACTIONS)
    excitation = columns(ticks, ACTIONS, "excitation")
    airborne = (ticks["in_control"] > 0) | flying(observations, actions, PERIOD)
    usable = airborne & complete(observations) & complete(actions)
    return FlightTable(
        time,
        observations,
        actions,
        PERIOD,
        runs(usable, np.abs(np.diff(time) - PERIOD) < PERIOD / 2),
        np.nan_to_num(excitation) if np.nan_to_num(excitation).any() else None,
        recording.vehicle,
        recording.format,
        dict.fromkeys(("observations", "actions"), layout.TICK.name),
        notes=tuple(recording.notes),
    )
