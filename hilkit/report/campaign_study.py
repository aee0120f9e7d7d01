"""The tables and plots of a study."""

import textwrap
from collections.abc import Iterator
from typing import Any

import numpy as np
from matplotlib.ticker import PercentFormatter

from hilkit.campaign.scores import Record
from hilkit.campaign.study import LISTED_AIRCRAFT, Case, StudyResults
from hilkit.report.campaign_sheet import SCORE_HEADER, Sheet, log_scale, number, score_cells
from hilkit.report.page import COLOURS

_MOST_PLOTTED = 120  # cases
_MARKERS = "osD^v"


def _labels(case: Case) -> Record:
    return {"condition": case.condition.label, "flown_by": case.contender}


def _result(case: Case) -> Record:
    vehicle, wind, latency, _ = case.condition
    u, v = wind or (None, None)
    return _labels(case) | {"vehicle": vehicle, "wind_u": u, "wind_v": v, "latency": latency} | case.scores


def _aircraft(cases: list[Case]) -> Iterator[Record]:
    for case in cases:
        for row in zip(*(column.tolist() for column in case.costliest.values()), strict=True):
            yield _labels(case) | dict(zip(case.costliest, row, strict=True))


def report_study(sheet: Sheet, results: StudyResults) -> None:
    study, cases = results.study, results.cases
    sheet.records("results", [_result(case) for case in cases])
    columns = [*_labels(cases[0]), *dict.fromkeys(key for case in cases for key in case.costliest)]
    sheet.csv("aircraft", _aircraft(cases), columns)
    episodes = f"{study.episodes:,} episodes" if study.episodes > 1 else "one episode"
    sheet.say(f"In each row {len(study.seeds) * study.aircraft:,} aircraft flew {episodes} of ten minutes.")
    sheet.page.paragraph(
        "The cost of an episode is minus its return, and a crash costs up to 1e7. Intervals and bounds hold "
        "with 95% confidence. Policies fly without the guard; strategies fly behind it while they learn. "
        f"aircraft.csv lists the costliest {LISTED_AIRCRAFT:,} aircraft of each row, with their parameters."
    )
    rows = [
        [case.condition.label, case.contender, number(case.scores["floor_cost"]), *score_cells(case.scores)]
        for case in cases
    ]
    sheet.table(["condition", "flown by", "floor", *SCORE_HEADER], rows, printed=True)
    _plot_cases(sheet, cases, list(study.contenders))

    if learners := [case for case in cases if not np.isnan(case.scores["mean_in_loop"])]:
        sheet.page.heading("Learning")
        keys = ("mean_in_loop", "mean_swaps", "mean_interventions")
        rows = [[*_labels(case).values(), *(number(case.scores[key]) for key in keys)] for case in learners]
        sheet.page.paragraph("Means over the aircraft.")
        sheet.table(["condition", "flown by", "episodes in the flight loop", "swaps", "guard events"], rows)
    if study.episodes > 1:
        curves = (
            _labels(case) | {"episode": episode, "mean_cost": cost}
            for case in cases
            for episode, cost in enumerate(case.curve.tolist(), 1)
        )
        sheet.csv("episodes", curves, [*_labels(cases[0]), "episode", "mean_cost"])
        _plot_episodes(sheet, cases, list(study.contenders))
    else:
        for name in ("episodes.csv", "episodes.png"):  # an earlier run's would pass for this one's
            (sheet.folder / name).unlink(missing_ok=True)


def _style(index: int) -> Record:
    return {"color": COLOURS[index % len(COLOURS)], "marker": _MARKERS[index // len(COLOURS) % len(_MARKERS)]}


def _plot_cases(sheet: Sheet, cases: list[Case], contenders: list[str]) -> None:
    shown, each = cases[:_MOST_PLOTTED], len(contenders)
    caption = "Median and 5th to 95th percentile of the episodes without a crash. Black is the mean floor."
    caption += f" Only the first {len(shown)} rows are drawn." * (len(shown) < len(cases))
    labels = [textwrap.fill(case.condition.label, 32, max_lines=3) for case in shown[::each]]
    height = 1.4 + 0.13 * len(shown) + 0.2 * len(labels)
    with sheet.plot("costs", caption, 2, height, sharey=True, width_ratios=[3, 1]) as (costs, crashes):
        dots = []
        for index, case in enumerate(shown):
            scores, style = case.scores, _style(index % each)
            place = index // each + 0.7 * ((index % each + 0.5) / each - 0.5)
            costs.plot([scores["survivors_p5"], scores["survivors_p95"]], [place] * 2, color=style["color"])
            dots += costs.plot(scores["survivors_median"], place, markersize=5, **style)
            costs.plot(scores["floor_cost"], place, "k|", markersize=9)
            crashes.barh(place, scores["crashes"] / scores["episodes"], 0.6 / each, color=style["color"])
        costs.set(xlabel="cost of an episode", ylim=(len(labels) - 0.5, -0.5))
        costs.set_yticks(range(len(labels)), labels)
        log_scale(costs.xaxis)
        crashes.set(
            xlabel="episodes that crashed", xlim=(0, None if any(c.scores["crashes"] for c in shown) else 1)
        )
        crashes.xaxis.set_major_formatter(PercentFormatter(1))
        _legend(costs, dots, contenders)


def _plot_episodes(sheet: Sheet, cases: list[Case], contenders: list[str]) -> None:
    with sheet.plot("episodes", "The mean cost of each episode, over all conditions and aircraft.") as (
        axes,
    ):
        lines = []
        for index, name in enumerate(contenders):
            curve = np.mean([case.curve for case in cases if case.contender == name], axis=0)
            lines += axes.plot(np.arange(len(curve)) + 1, curve, markersize=4, markevery=0.1, **_style(index))
        axes.set(xlabel="episode", ylabel="mean cost")
        log_scale(axes.xaxis)
        log_scale(axes.yaxis)
        _legend(axes, lines, contenders)


def _legend(axes: Any, lines: list[Any], contenders: list[str]) -> None:
    names = [name if len(name) <= 32 else "…" + name[-31:] for name in contenders[: len(COLOURS) * 2]]
    axes.figure.legend(lines[: len(names)], names, loc="outside upper center", ncols=4)
