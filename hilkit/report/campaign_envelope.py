"""The maps of a policy's envelope."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize, PowerNorm

from hilkit.campaign.envelope import SWEEPS, Envelope, Sweep
from hilkit.campaign.scores import Record
from hilkit.report.campaign_sheet import SCORE_HEADER, Sheet, score_cells
from hilkit.state import Array

_COST_RANGE = 300.0  # of the colours, times the least cost


def report_envelope(sheet: Sheet, envelope: Envelope) -> None:
    conditions = sheet.records(
        "results", [{"condition": name} | row for name, row in envelope.conditions.items()]
    )
    sheet.say(f"In each row {conditions[0]['episodes']:,} aircraft flew ten minutes, without the guard.")
    sheet.table(
        ["condition", *SCORE_HEADER], [[row["condition"], *score_cells(row)] for row in conditions], True
    )
    cells: list[Record] = [
        {"map": sweep.name, "x_name": sweep.across.name, "x": x, "y_name": sweep.up.name, "y": y} | scores
        for sweep in SWEEPS
        for y, row in zip(sweep.up.values, envelope.maps[sweep.name], strict=True)
        for x, scores in zip(sweep.across.values, row, strict=True)
    ]
    sheet.csv("maps", cells)
    sheet.page.paragraph(
        "The cost of an episode is minus its return, and a crash costs up to 1e7. Intervals and bounds hold "
        f"with 95% confidence. Each cell below is {cells[0]['episodes']} episodes that start at rest, "
        "with the wind already blowing. What a map does not vary is as the vehicle has it."
    )
    least = min((cell["survivors_median"] for cell in cells if cell["survivors_median"] > 0), default=1.0)
    for sweep in SWEEPS:
        rows = envelope.maps[sweep.name]
        costs = np.array([[cell["survivors_median"] for cell in row] for row in rows])
        crashes = np.array([[100 * cell["crashes"] / cell["episodes"] for cell in row] for row in rows])
        sheet.page.heading(sweep.title)
        caption = f"{envelope.policy} on {envelope.vehicle}. A grey cell had no survivor."
        with sheet.plot(sweep.name, caption, 2, 1.2 + 0.3 * len(rows)) as (left, right):
            _draw(left, sweep, costs, "viridis_r", LogNorm(least, least * _COST_RANGE))
            _draw(right, sweep, crashes, "Reds", PowerNorm(0.4, 0, 100))
            left.set(title="Median cost of the episodes without a crash", ylabel=sweep.up.title)
            right.set(title="Episodes that crashed, %")


def _short(value: float) -> str:
    if value >= 1000:
        return f"{value / 1000:.{int(value < 9950)}f}k"
    return f"{value:.1f}" if 0 < value < 10 or 99 < value < 100 else f"{value:.0f}"


def _draw(axes: Any, sweep: Sweep, values: Array, colours: str, scale: Normalize) -> None:
    mesh = axes.pcolormesh(values, cmap=colours, norm=scale, edgecolors="white", linewidth=0.5)
    for (row, column), value in np.ndenumerate(values):
        if not np.isnan(value):
            red, green, blue, _ = mesh.to_rgba(value)
            ink = "black" if 0.3 * red + 0.6 * green + 0.1 * blue > 0.5 else "white"
            axes.text(column + 0.5, row + 0.5, _short(value), ha="center", va="center", size=8, color=ink)
    for axis, ticks in ((axes.xaxis, sweep.across.values), (axes.yaxis, sweep.up.values)):
        axis.set_ticks(np.arange(len(ticks)) + 0.5, [f"{tick:g}" for tick in ticks])
    axes.set(xlabel=sweep.across.title, facecolor="#dddddd")
    axes.grid(False)
