"""The learning curve of an evolution."""

from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, StrMethodFormatter

from hilkit.errors import InputError
from hilkit.evolve.run import Evolution
from hilkit.files import check_writable, replacing
from hilkit.report.page import COLOURS, plot_style

FORMATS = ("png", "svg", "pdf")
_MOST_LINEAR_RANGE = 5  # a curve that falls by more than this factor gets a logarithmic axis


def check_plot_path(path: Path) -> None:
    if path.suffix.lower()[1:] not in FORMATS:
        raise InputError(f"the plot {path} must end in one of .{', .'.join(FORMATS)}")
    check_writable(path)


def learning_curve(evolution: Evolution) -> Figure:
    evaluations, scores, bests = np.transpose(evolution.curve)
    score, whole = evolution.score, StrMethodFormatter("{x:,.0f}")
    with plot_style():
        figure = Figure(figsize=(7.5, 4.2), layout="constrained")
        axes = figure.subplots()
        axes.step(evaluations, -bests, where="post", linewidth=1.8, label="best so far")
        axes.plot(evaluations, -scores, ".", color=COLOURS[5], label="the search's leader")
        if score:
            crashes = f", {score.crashes} crashed" if score.crashes else ""
            label = f"final score on {score.episodes:,} unseen episodes: {-score.mean_return:,.1f}{crashes}"
            axes.plot(evaluations[-1], -score.mean_return, "D", color=COLOURS[1], label=label)
        if evolution.floor:
            axes.axhline(
                evolution.floor, color=COLOURS[6], linestyle="--", label=f"floor: {evolution.floor:,.1f}"
            )
        if 0 < axes.dataLim.ymin * _MOST_LINEAR_RANGE < axes.dataLim.ymax:
            axes.set_yscale("log")
            axes.yaxis.set(major_locator=LogLocator(subs=(1, 3)), major_formatter=whole)
            axes.minorticks_off()
        axes.xaxis.set_major_formatter(whole)
        axes.set(title=evolution.method, xlabel="candidates evaluated")
        axes.set_ylabel("cost of a validation episode (lower is better)")
        figure.legend(loc="outside lower center", ncols=2)
    return figure


def save_learning_curve(evolution: Evolution, path: Path) -> None:
    check_plot_path(path)
    with replacing(path) as scratch, plot_style():
        learning_curve(evolution).savefig(scratch, format=path.suffix.lower()[1:], dpi=130)
