"""The Mountain Car comparison as a figure and as text."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import NullFormatter, ScalarFormatter

from hilkit.campaign.mountain_car import EPISODES, METHODS, OPTIMUM
from hilkit.campaign.mountain_car_summary import STAGES, WINDOW, Summary
from hilkit.state import Array

_STYLES = {
    "sarsa": ("#555555", "-"),
    "sarsa-exploring": ("#999999", "-"),
    "sarsa-mmlf": ("#000000", "--"),
    "offline-eant": ("#009e73", "-"),
    "online-eant-paper": ("#0072b2", "-"),
    "online-eant-blind": ("#e69f00", "--"),
    "online-eant": ("#d55e00", "-"),
}
_POINTS = 400


def learning_curves(lengths: Mapping[str, Array]) -> Figure:
    """The paper's Figure 2: each method's moving average, as the median and quartiles over seeds."""
    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots()
    for method, runs in lengths.items():
        seeds, episodes = runs.shape
        window = max(1, WINDOW * episodes // EPISODES)
        ends = np.unique(np.linspace(window, episodes, _POINTS).astype(int))
        totals = np.pad(runs.cumsum(axis=1), ((0, 0), (1, 0)))
        averages = (totals[:, ends] - totals[:, ends - window]) / window
        low, median, high = np.percentile(averages, [25, 50, 75], axis=0)
        colour, dashes = _STYLES[method]
        axes.plot(ends, median, dashes, color=colour, label=METHODS[method])
        axes.fill_between(ends, low, high, color=colour, alpha=0.1, linewidth=0)
    axes.axhline(OPTIMUM, color="black", linestyle=":", label=f"the optimum, {OPTIMUM}")
    axes.set(yscale="log", ylim=(47, 150), xlim=(0, episodes), yticks=[50, 55, 60, 70, 80, 100, 125, 150])
    axes.set(xlabel="episode", ylabel=f"steps an episode, mean of the last {window}")
    axes.set_title(f"Mountain Car while learning: median and quartiles of {seeds} seeds")
    axes.yaxis.set(major_formatter=ScalarFormatter(), minor_formatter=NullFormatter())
    axes.grid(alpha=0.3)
    axes.legend(loc="upper right")
    return figure


def score_rows(summary: Summary) -> list[list[str]]:
    """A table of mean steps an episode ± the standard error, headings first."""
    spans = [[edge * summary.episodes // EPISODES for edge in span] for span in STAGES.values()]
    rows = [["episodes", *(f"{start + 1:,}-{stop:,}" for start, stop in spans), "median at the end"]]
    for score in summary.scores:
        cells = [f"{score.means[stage]:.1f} ± {score.errors[stage]:.1f}" for stage in STAGES]
        rows.append([score.title, *cells, f"{score.last_median:.1f}"])
    return rows


def finding_rows(summary: Summary) -> list[list[str]]:
    """A table of the claims and their tests, headings first."""
    rows = [[f.claim, f.source, "yes" if f.holds else "no", f.detail] for f in summary.findings]
    return [["claim", "by", "holds", "signed-rank test"], *rows]


def summary_text(summary: Summary) -> str:
    lines = [f"Mean steps an episode over {summary.seeds} seeds; the optimum is {OPTIMUM}."]
    for rows in (score_rows(summary), finding_rows(summary)):
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        lines += ["", *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)]
    return "\n".join(lines)
