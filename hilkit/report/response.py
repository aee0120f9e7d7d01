"""The part of a flight's page that sets a fitted model's response beside the measured one."""

import math

import numpy as np

from hilkit.identify.response import VELOCITY_HORIZON, Response, predict_response
from hilkit.identify.result import AXIS_NAMES, Fit
from hilkit.logs.table import FlightTable
from hilkit.report.inspection import Trial
from hilkit.report.page import COLOURS, Page, envelope
from hilkit.sim.vehicle import PARAMETERS, TEMPEST, VehicleModel

_SHOWN_SECONDS = 15.0


def add_response(page: Page, trial: Trial, vehicle: VehicleModel | None, origin: float) -> None:
    """The prediction is by `vehicle`, or by the fit, or failing both by the Tempest."""
    page.heading("Measured against predicted response")
    result = trial.fit
    page.paragraph(f"{'Can' if result else 'Cannot'} be fitted: {trial.reason}.")
    if not trial.table.refusal:
        model = vehicle or (result.model if result else TEMPEST)
        fitted = result is not None and vehicle is None
        stand_ins = (
            [axis for axis, verdict in result.axes.items() if not verdict.identified]
            if result and fitted
            else []
        )
        whose = "the model fitted to this log" if fitted else f"the vehicle {model.name}"
        _plot(page, trial.table, predict_response(trial.table, model), whose, stand_ins, origin)
    if result:
        _tabulate(page, result)


def _liveliest(table: FlightTable, response: Response) -> slice:
    """The few seconds in which roll and pitch move most."""
    rows = round(_SHOWN_SECONDS / table.period)
    windows = [
        slice(start, min(start + rows, part.stop))
        for part in table.segments
        for start in (
            *range(part.start, part.stop - rows, max(rows // 3, 1)),
            max(part.stop - rows, part.start),
        )
    ]
    return max(windows, key=lambda window: np.nansum(np.square(response.measured[window, 3:5])))


def _plot(
    page: Page, table: FlightTable, response: Response, whose: str, stand_ins: list[str], origin: float
) -> None:
    shown = [
        (column, axis)
        for column, axis in enumerate(AXIS_NAMES)
        if np.isfinite(response.predicted[:, column]).any()
    ]
    if not shown:
        return
    window, explained = _liveliest(table, response), response.r_squared
    caption = (
        f"The logged commands flown through {whose}, in the liveliest {_SHOWN_SECONDS:g} s. "
        f"Rates run freely; velocities start afresh every {VELOCITY_HORIZON:g} s. R² is over the whole "
        "flight. No gust is predicted, so in a quiet hover it is low even for a true model."
    )
    columns = 2 if len(shown) > 3 else 1
    rows = -(-len(shown) // columns)
    with page.plot(caption, rows, columns, 1.8 * rows + 0.4, sharex=True) as panels:
        time = response.time[window] - origin
        for axes, (column, axis) in zip(panels.reshape(rows, columns).T.flat, shown, strict=False):
            axes.plot(*envelope(time, response.measured[window, column]), color=COLOURS[-1], label="measured")
            axes.plot(
                *envelope(time, response.predicted[window, column]), color=COLOURS[1], label="predicted"
            )
            what = "velocity (m/s)" if column < 3 else "rate (rad/s)"
            doubt = ", not identified" * (axis in stand_ins)
            axes.set_title(f"{AXIS_NAMES[axis]} {what}: R² {explained[axis]:.2f}{doubt}")
        panels[0].figure.legend(*panels[0].get_legend_handles_labels(), loc="outside upper right", ncols=2)
        for axes in panels[-columns:]:
            axes.set_xlabel("time (s)")


def _tabulate(page: Page, result: Fit) -> None:
    page.table(
        ("axis", "identified", "held-out R²", ""),
        (
            (
                AXIS_NAMES[axis],
                "yes" if verdict.identified else "no",
                f"{r2:.2f}" if math.isfinite(r2 := verdict.held_out_r2) else "",
                verdict.reason,
            )
            for axis, verdict in result.axes.items()
        ),
    )
    rows = [
        (name, f"{found.value:.4g}", f"{found.low:.4g} to {found.high:.4g}", PARAMETERS[name]["unit"])
        for name, found in result.parameters.items()
        if found.identified
    ]
    if rows:
        page.table(("parameter", "value", "95% interval", "unit"), rows)
