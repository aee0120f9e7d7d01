"""A flight log as a vehicle. It reports what was logged, whatever it is told to do."""

import math
from dataclasses import dataclass

import numpy as np

from hilkit.flight.vehicle import Ending, Reading
from hilkit.logs.align import resample
from hilkit.logs.flown import Flown, columns, reheaded
from hilkit.logs.recording import Stream
from hilkit.logs.table import FlightTable
from hilkit.state import ACTIONS, MIN_QW, OBSERVATIONS, PERIOD, Array, attitude_of, heading_of


@dataclass(frozen=True)
class Ticks:
    time: Array  # [N]
    observations: Array  # [N, 12]
    actions: Array  # [N, 4] as logged; NaN where unknown
    in_control: Array  # [N]
    heading: float = 0.0  # of the target, in rad from north


def flown_ticks(flown: Flown) -> Ticks:
    ticks = flown.ticks
    return Ticks(
        ticks["time"].copy(), columns(ticks, OBSERVATIONS), columns(ticks, ACTIONS), ticks["in_control"] > 0
    )


def usual_heading(table: FlightTable) -> float:
    """The mean heading in flight, in rad, or zero if that is near enough to be the target's."""
    if not table.segments or "qz" in table.missing:
        return 0.0
    headings = np.concatenate([heading_of(attitude_of(table.observations[part])) for part in table.segments])
    heading = float(np.angle(np.exp(1j * headings).mean()))
    return 0.0 if math.cos(heading / 2) > MIN_QW else heading


def facing(observations: Array, heading: float) -> Array:
    """Observations [N, 12] for a target with this heading, and with zero for what is missing."""
    observations = np.nan_to_num(observations)
    if heading:
        observations[:, 9:] = reheaded(observations, heading)
    return observations


def table_ticks(table: FlightTable) -> Ticks:
    """The airborne parts of any table at the control rate, about the heading that it mostly kept."""
    parts, end, heading = [], -math.inf, usual_heading(table)
    for segment in table.segments:
        stamps, observations = table.time[segment], facing(table.observations[segment], heading)
        time, columns = stamps, [observations, table.actions[segment]]
        if not math.isclose(table.period, PERIOD, rel_tol=0.02):
            time = stamps[0] + PERIOD * np.arange(int((stamps[-1] - stamps[0]) / PERIOD) + 1)
            streams = (Stream("", stamps, values, stamps) for values in columns)
            columns = [
                resample(stream, time, PERIOD, holds=bool(place))[0] for place, stream in enumerate(streams)
            ]
        # The loop knows a gap by its missing tick.
        kept = (time > end + 1.6 * PERIOD) & np.isfinite(columns[0]).all(axis=1)
        parts.append([part[kept] for part in (time, *columns)])
        end = time[-1]
    time, observations, actions = map(np.concatenate, zip(*parts, strict=True))
    return Ticks(time, observations, actions, np.zeros(len(time), bool), heading)


class ReplayedVehicle:
    def __init__(self, ticks: Ticks) -> None:
        self.ticks = ticks
        self.served = 0
        self.commands = np.full((len(ticks.time), 4), np.nan)

    def wait(self) -> None:
        """The loop's clock sets the pace."""

    def observe(self) -> Reading | Ending:
        ticks, tick = self.ticks, self.served
        if tick == len(ticks.time):
            return Ending("finished")
        self.served += 1
        action = ticks.actions[tick] if math.isfinite(ticks.actions[tick].sum()) else None
        return Reading(
            float(ticks.time[tick]), ticks.observations[tick], bool(ticks.in_control[tick]), action
        )

    def act(self, action: Array) -> None:
        self.commands[self.served - 1] = action

    def close(self) -> None:
        """There is nothing to leave safe."""
