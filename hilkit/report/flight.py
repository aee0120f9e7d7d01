"""One page for one flight log. It holds offsets in metres, and no coordinate or serial number."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.replay import obstacle, replay
from hilkit.flight.replayed import facing, usual_heading
from hilkit.logs.flown import Flown, columns, from_north
from hilkit.logs.motion import attitudes
from hilkit.logs.read import Log
from hilkit.logs.recording import roll_and_pitch
from hilkit.report.events import add_events, shareable
from hilkit.report.inspection import SIGNAL_HEADER, Trial, format_name, signal_rows, try_fit
from hilkit.report.page import COLOURS, Page
from hilkit.report.response import add_response
from hilkit.report.timeline import Timeline
from hilkit.sim.vehicle import VehicleModel
from hilkit.sim.vehicle_file import vehicle_from
from hilkit.state import ACTIONS, OBSERVATIONS, Array, heading_of, reward, to_world

_PATH_POINTS = 4000
_COST_SECONDS = 10.0  # of the moving mean
_WIND_POINTS = 1000
_GUARD = "#fbd9c4"


def write_report(
    log: Log,
    path: Path,
    vehicle: VehicleModel | None = None,
    progress: Callable[[float], None] = lambda share: None,
) -> None:
    """`vehicle` predicts the response, in place of a model fitted to the log."""
    table, flown = log.table, log.flown
    trial = try_fit(table)
    wind = _wind(log, trial, vehicle, progress)
    page = Page(f"Flight {log.path.name}")
    page.facts(_facts(log, wind))
    for note in table.notes:
        page.paragraph(f"{note[0].upper()}{note[1:]}.", warning=True)
    origin = 0.0
    if len(table.time) > 1:
        timeline = Timeline(page, table)
        origin = timeline.origin
        _add_path(timeline)
        _add_states(timeline)
        _add_commands(timeline, flown)
        _add_cost(timeline, flown)
        _add_wind(timeline, wind, flown)
        add_events(timeline, flown.events if flown else ())
    add_response(page, trial, vehicle, origin)
    page.heading("The log")
    if log.signals:
        page.table(SIGNAL_HEADER, signal_rows(log))
    page.table(("check", "result", ""), ((check.name, check.status, check.detail) for check in table.checks))
    page.save(path)


def _wind(
    log: Log, trial: Trial, vehicle: VehicleModel | None, progress: Callable[[float], None]
) -> Array | None:
    """The flight's own estimates, or those of a replay on a model whose drags belong to this vehicle."""
    if log.flown:
        wind = log.flown.estimates["wind"]
        wind = from_north(wind, log.flown.heading_at(wind["time"]))
    else:
        vehicle = vehicle or (trial.fit.model if trial.fit and trial.fit.wind else None)
        if vehicle is None or obstacle(log):
            return None
        done = replay(log, vehicle=vehicle, progress=progress)
        if done.summary.ending.reason == "interrupted":
            raise KeyboardInterrupt
        wind = done.wind
    return wind if len(wind) else None


def _facts(log: Log, wind: Array | None) -> dict[str, str]:
    table, flown = log.table, log.flown
    facts = {"log": format_name(log), "vehicle": table.vehicle, "duration": f"{log.duration:.1f} s"}
    facts["airborne"] = f"{min(table.airborne_seconds, log.duration):.1f} s"
    if table.segments and "x" not in table.missing:
        squares = np.concatenate([-reward(table.observations[part, 3:6]) for part in table.segments])
        facts[f"distance from {'the target' if flown else 'the middle'}"] = (
            f"{np.sqrt(squares.mean()):.2f} m rms"
        )
    if wind is not None and wind["valid"][-1]:
        facts["wind from north, east"] = f"{wind['u'][-1]:.2f}, {wind['v'][-1]:.2f} m/s"
    if flown and len(flown.ticks):
        end = next((event for event in flown.events if event.kind == "end"), None)
        facts["ending"] = shareable(end) if end else "the log stops short"
        if end and "total_return" in end.numbers:
            facts["return"] = f"{end.numbers['total_return']:,.1f}"
        facts["last policy"] = flown.policies.get(flown.ticks["policy"][-1], ("unknown",))[0]
        facts["guard interventions"] = str(sum(event.kind == "guard" for event in flown.events))
        facts["99% of ticks within"] = f"{1000 * np.percentile(flown.ticks['tick_seconds'], 99):.2f} ms"
    return facts


def _add_path(timeline: Timeline) -> None:
    observations = timeline.table.observations
    if {"x", "qz"} & set(timeline.table.missing):
        return
    north, east, down = to_world(attitudes(observations), observations[:, 3:6]).T
    timeline.page.heading("Path")
    with timeline.page.plot("The path from above, and the height.", 1, 2, 3.8, width_ratios=(2, 3)) as (
        plan,
        side,
    ):
        known = np.flatnonzero(np.isfinite(north))
        path = np.stack([timeline.broken(east), timeline.broken(north)])
        plan.plot(*path[:, :: len(north) // _PATH_POINTS + 1], linewidth=0.7)
        for row, marker, colour, label in (
            (known[0], "o", COLOURS[2], "start"),
            (known[-1], "s", COLOURS[1], "end"),
        ):
            plan.plot(east[row], north[row], marker, color=colour, label=label)
        plan.set(xlabel="east (m)", ylabel="north (m)")
        plan.set_aspect("equal", "datalim")
        plan.legend()
        timeline.line(side, -down)
        side.set(xlabel="time (s)", ylabel="height (m)")


def _add_states(timeline: Timeline) -> None:
    observations = timeline.table.observations
    attitude = attitudes(observations)
    roll, pitch = np.degrees(roll_and_pitch(attitude))
    heading = np.where(np.isnan(observations[:, 11]), np.nan, np.degrees(heading_of(attitude)))
    heading[1:][np.abs(np.diff(heading)) > 180] = np.nan  # no line across the plot as it passes south
    named = dict(zip(OBSERVATIONS, observations.T, strict=True))
    groups = {
        "body velocity (m/s)": {name: named[name] for name in "uvw"},
        "offset in the body frame (m)": {name: named[name] for name in "xyz"},
        "body rates (rad/s)": {name: named[name] for name in "pqr"},
        "attitude (°)": {"roll": roll, "pitch": pitch},
        "heading (°)": {"": heading},
    }
    groups = {
        title: lines for title, lines in groups.items() if np.isfinite(next(iter(lines.values()))).any()
    }
    if groups:
        timeline.page.heading("States")
        caption = "The state as logged." + " Grey stretches are on the ground or lack a signal." * (
            not timeline.airborne.all()
        )
        with timeline.panels(caption, list(groups)) as panels:
            for axes, lines in zip(panels, groups.values(), strict=True):
                for label, values in lines.items():
                    timeline.line(axes, values, label or None, alpha=0.85, linewidth=0.8)


def _by_row(timeline: Timeline, ticks: Array, values: Array) -> Array:
    """A value of each tick, for each row of the table."""
    return values[
        np.searchsorted(np.maximum.accumulate(ticks["time"]), timeline.table.time).clip(max=len(values) - 1)
    ]


def _add_commands(timeline: Timeline, flown: Flown | None) -> None:
    actions = timeline.table.actions
    if np.isnan(actions).all():
        return
    timeline.page.heading("Commands")
    with timeline.panels("The commands that went to the vehicle, within ±1.", ACTIONS, 1.2) as panels:
        for axes, name, values in zip(panels, ACTIONS, actions.T, strict=True):
            timeline.line(axes, values, linewidth=0.7)
            if flown:
                guarded = _by_row(timeline, flown.ticks, flown.ticks["guard"]) > 0
                overridden = np.where(
                    guarded, _by_row(timeline, flown.ticks, flown.ticks[f"proposed_{name}"]), np.nan
                )
                first = axes is panels[0]
                timeline.line(
                    axes, overridden, "proposed, but overridden" if first else None, color=COLOURS[1]
                )
                timeline.shade(axes, guarded, _GUARD, "the guard's fallback flies" if first else None)


def _add_cost(timeline: Timeline, flown: Flown | None) -> None:
    table = timeline.table
    if not table.segments or {"u", "p", "qx"} & set(table.missing):
        return
    if flown:
        cost = -_by_row(timeline, flown.ticks, flown.ticks["reward"])
        about = "of the true state" if len(flown.truth) else "as observed"
    else:
        cost = -reward(facing(table.observations, usual_heading(table)))
        about = "about the flight's middle and usual heading"
    cost, mean = np.where(timeline.airborne & (cost > 0), cost, np.nan), np.full(len(cost), np.nan)
    for part in table.segments:
        total = np.append(0, np.nancumsum(cost[part]))
        ends = np.arange(1, len(total))
        starts = np.maximum(ends - round(_COST_SECONDS / table.period), 0)
        mean[part] = (total[ends] - total[starts]) / (ends - starts)
    if not np.isfinite(cost).any():
        return
    timeline.page.heading("Cost")
    with timeline.panels(f"The sum of the twelve squares, {about}.", ["cost of a step"], 2.2) as (axes,):
        timeline.line(axes, cost, "each step", color=COLOURS[5], linewidth=0.5)
        timeline.line(axes, mean, f"mean of the last {_COST_SECONDS:g} s", linewidth=1.5)
        swaps = [
            event.time - timeline.origin
            for event in (flown.events if flown else ())
            if event.kind in ("swap", "rollback")
        ]
        if swaps:
            axes.vlines(swaps, 0, 1, transform=axes.get_xaxis_transform(), color=COLOURS[2], label="swap")
        axes.set_yscale("log")
        axes.set_ylim(bottom=np.nanpercentile(cost, 0.5) / 1.5)


def _true_wind(flown: Flown | None, time: Array) -> Any:
    """[2, N] for a simulated flight in one known wind; otherwise None."""
    try:
        truth = vehicle_from(flown.settings["truth"]) if flown else None
    except (KeyError, InputError):
        return None
    if truth is None or any(name.startswith("wind") for name in truth.uncertainty):
        return None

    def along(axis: str) -> Array:
        mean, size, frequency, phase, step = (
            getattr(truth, f"wind_{axis}{end}") for end in ("", "_amplitude", "_frequency", "_phase", "_step")
        )
        return (
            mean
            + size * np.sin(2 * np.pi * (frequency * time + phase))
            + step * (time >= truth.wind_step_time)
        )

    return along("u"), along("v")


def _add_wind(timeline: Timeline, wind: Array | None, flown: Flown | None) -> None:
    if wind is None:
        return
    wind = wind[:: len(wind) // _WIND_POINTS + 1]
    time, truth = wind["time"] - timeline.origin, _true_wind(flown, wind["time"])
    timeline.page.heading("Wind")
    titles = ("from the north (m/s)", "from the east (m/s)")
    with timeline.panels(
        "The estimate as it stood at each moment, with two standard deviations.", titles
    ) as panels:
        for number, (axes, axis) in enumerate(zip(panels, "uv", strict=True)):
            value, reach = columns(wind, (axis, f"{axis}_sd")).T * [[1], [2]]
            axes.plot(time, value, label=None if number else "estimate")
            if truth:
                axes.plot(
                    time, truth[number], "--", color=COLOURS[-1], label=None if number else "simulated truth"
                )
            low, high = axes.get_ylim()  # the first seconds' band would flatten the rest
            axes.fill_between(time, value - reach, value + reach, alpha=0.2, linewidth=0)
            margin = np.nan_to_num(1.5 * np.median(reach))
            axes.set_ylim(low - margin, high + margin)
