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
from hilkit.state import ACTIONS, OBSERVATIONS, PERIOD, Array, attitude_of, observe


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

    def heading_at(self, time: Array) -> Array:
        """The target's heading in rad, which the ticks' attitude and the estimates' wind are relative to."""
        targets = [event for event in self.events if event.kind == "target" and "heading" in event.numbers]
        headings = np.array([0.0, *(event.numbers["heading"] for event in targets)])
        return headings[np.searchsorted([event.time for event in targets], time, side="right")]


def from_north(wind: Array, heading: Array | float) -> Array:
    """Wind estimates that are relative to a heading, as wind from the north and the east."""
    turned, cosine, sine = wind.copy(), np.cos(heading), np.sin(heading)
    u, v, u_sd, v_sd = columns(wind, ("u", "v", "u_sd", "v_sd")).T
    turned["u"], turned["v"] = cosine * u - sine * v, sine * u + cosine * v
    turned["u_sd"], turned["v_sd"] = (
        np.hypot(cosine * u_sd, sine * v_sd),
        np.hypot(sine * u_sd, cosine * v_sd),
    )
    return turned


def reheaded(observations: Array, heading: Array | float) -> Array:
    """The quaternion's vector part [N, 3] for a target whose heading is this much further clockwise."""
    zeros = np.zeros((len(observations), 3))
    return observe(zeros, zeros, zeros, attitude_of(observations), heading)[:, 9:]


def columns(rows: Array, names: tuple[str, ...], prefix: str = "") -> Array:
    """Fields of a structured array, side by side."""
    return np.array(
        structured_to_unstructured(rows[list(layout.prefixed(prefix, names) if prefix else names)])
    )


def flown_table(flown: Flown, recording: Recording) -> FlightTable:
    """One row a tick. A missing or stale tick ends a segment, as does a hand-over, which moves the target."""
    time = flown.ticks["time"]
    advancing = np.diff(np.maximum.accumulate(time), prepend=-np.inf) > 0
    ticks = flown.ticks if advancing.all() else flown.ticks[advancing]
    time, observations, actions = ticks["time"].copy(), columns(ticks, OBSERVATIONS), columns(ticks, ACTIONS)
    excitation = columns(ticks, ACTIONS, "excitation")
    heading = flown.heading_at(time)
    observations[heading != 0, 9:] = reheaded(observations[heading != 0], -heading[heading != 0])
    joined = (np.abs(np.diff(time) - PERIOD) < PERIOD / 2) & (np.diff(ticks["in_control"]) == 0)
    airborne = (ticks["in_control"] > 0) | flying(observations, actions, PERIOD)
    usable = airborne & complete(observations) & complete(actions)
    return FlightTable(
        time,
        observations,
        actions,
        PERIOD,
        runs(usable, joined),
        np.nan_to_num(excitation) if np.nan_to_num(excitation).any() else None,
        recording.vehicle,
        recording.format,
        dict.fromkeys(("observations", "actions"), layout.TICK.name),
        notes=tuple(recording.notes),
    )
