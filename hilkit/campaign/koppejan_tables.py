"""The results of the Koppejan and Whiteson campaign as tables, beside the figures that the paper prints.

The paper gives rewards. These are costs, their negatives, so lower is better.
"""

import numpy as np

from hilkit.campaign.genetic import MARKS
from hilkit.campaign.koppejan import (
    DEFAULT,
    EANT_ALL,
    EANT_NINE,
    METHODS,
    MLP,
    SLP,
    TABLE_5_EPISODES,
    Koppejan,
)
from hilkit.campaign.pieces import Arrays
from hilkit.campaign.scores import Record, resampled
from hilkit.state import Array

FLOOR = "the floor"

_TABLE_4_KEYS = ("paper_own", "paper_own_sd", "paper_all", "paper_all_sd")
_TABLE_4 = {SLP: (496.22, 25.00, 2.508e6, 2.345e5), MLP: (132.60, 2.17, 2001.89, 46.43)}
_TABLE_5_KEYS = ("paper_wind_error", "paper_median", "paper_mean", "paper_sd")
_TABLE_5 = {
    ("complete", "reward"): (np.nan, 1.55e4, 1.184e6, 3.268e6),
    ("complete", "one-step"): (np.nan, 223.19, 4988.82, 6722.97),
    ("complete", "regression"): (np.nan, 142.25, 974.24, 305.68),
    ("wind", "reward"): (0.009, 126.26, 136.53, 38.72),
    ("wind", "one-step"): (0.018, 129.66, 142.98, 40.80),
    ("wind", "regression"): (0.009, 131.42, 141.01, 35.35),
}
_PAPER_FIT_SECONDS = dict(zip(_TABLE_5, (562.94, 611.10, 2.05, 6506.26, 25.88, 1.65), strict=True))


def figure_2(found: Koppejan) -> list[Record]:
    """How each approach ended. A champion's fitness is the cost of its one, often lucky, episode."""
    return [
        {"approach": name, "runs": len(runs["fitness"])}
        | resampled("mean", runs["fitness"])
        | resampled("median", runs["fitness"], np.median)
        | {"mean_evaluations": float(runs["evaluations"].mean())}
        for name, runs in found.evolution.items()
    ]


def figure_2_curves(found: Koppejan) -> list[Record]:
    last = max(runs["evaluations"].max() for runs in found.evolution.values())
    return [
        {"approach": name, "evaluations": int(mark)}
        | resampled("mean", at)
        | resampled("median", at, np.median)
        for name, runs in found.evolution.items()
        for mark, at in zip(MARKS[: np.searchsorted(MARKS, last) + 1], runs["curve"].T, strict=False)
    ]


def _at_home(flights: Arrays) -> Array:
    """The costs [winds, episodes] of each specialist in the wind that it was evolved for."""
    return flights["costs"].diagonal().T


def table_4(found: Koppejan) -> list[Record]:
    rows = []
    for name, flights in found.specialists.items():
        costs, own = flights["costs"], _at_home(flights)
        rows.append(
            {"policies": name}
            | resampled("own", own.mean(axis=1))
            | {"own_sd": float(own.std(axis=1, ddof=1).mean())}
            | resampled("all", costs.mean(axis=(1, 2)))
            | {"all_sd": float(costs.std(axis=2, ddof=1).mean())}
            | {"crashes": int(flights["crashed"].sum()), "episodes": costs.size}
            | dict(zip(_TABLE_4_KEYS, _TABLE_4.get(name, ()), strict=False))
        )
    return [*rows, {"policies": FLOOR} | resampled("own", found.training_floor)]


def topologies(found: Koppejan) -> list[Record]:
    """What EANT's policies cost more than the expert network's, wind for wind and gust for gust."""
    expert, rows = _at_home(found.specialists[MLP]).mean(axis=1), []
    for name in (EANT_NINE, EANT_ALL):
        more = _at_home(found.specialists[name]).mean(axis=1) - expert
        row: Record = (
            {"policies": name} | resampled("more", more) | {"wins": int((more < 0).sum()), "winds": len(more)}
        )
        verdict = (
            "better" if row["more_high"] < 0 else "worse" if row["more_low"] > 0 else "no clear difference"
        )
        rows.append(row | {"verdict": verdict, "mean_genes": float(found.specialists[name]["genes"].mean())})
    return rows


def _over_winds(costs: Array) -> Record:
    return resampled("median", costs, np.median) | resampled("mean", costs) | {"sd": float(costs.std(ddof=1))}


def table_5(found: Koppejan) -> list[Record]:
    """Wind errors are the mean absolute error of a component, in m/s."""

    def row(kind: str, method: str, flights: Arrays, episodes: slice, wind: Array | None) -> Record:
        error = np.nan if wind is None else float(abs(wind - _winds(found.test)).mean())
        scores = _over_winds(flights["costs"][:, episodes].mean(axis=1))
        crashes = int(flights["crashed"][:, episodes].sum())
        return {"model": kind, "method": method, "wind_error": error} | scores | {"crashes": crashes}

    rows = []
    for (kind, method), paper in _TABLE_5.items():
        fit = found.fits[kind, method]
        ours = row(kind, METHODS[method], fit, slice(None), _winds(fit["models"]) if kind == "wind" else None)
        rows.append(ours | dict(zip(_TABLE_5_KEYS, paper, strict=True)))
    default = found.strategies[DEFAULT]
    rows.append(row("complete", DEFAULT, default, slice(1, 1 + TABLE_5_EPISODES), default["wind"]))
    return [*rows, {"model": "", "method": FLOOR} | _over_winds(found.test_floor)]


def _winds(table: Array) -> Array:
    return np.column_stack([table["wind_u"], table["wind_v"]])


def fit_times(found: Koppejan) -> list[Record]:
    """Kept apart from Table 5, whose other figures repeat exactly."""
    return [
        {"model": kind, "method": METHODS[method], "paper_seconds": seconds}
        | {"seconds": float(found.fits[kind, method]["seconds"].mean())}
        for (kind, method), seconds in _PAPER_FIT_SECONDS.items()
    ]


def _losses(found: Koppejan) -> dict[str, Array]:
    """By strategy, the total cost above the floor in each test wind."""
    floor = found.test_floor[:, None]
    return {name: (flights["costs"] - floor).sum(axis=1) for name, flights in found.strategies.items()}


def figure_4(found: Koppejan) -> list[Record]:
    rows = [
        {"strategy": name}
        | resampled("total", found.strategies[name]["costs"].sum(axis=1))
        | resampled("loss", losses)
        | resampled("median_loss", losses, np.median)
        | {"crashes": int(found.strategies[name]["crashed"].sum())}
        | {"learning_episodes": float(found.strategies[name]["in_loop"].mean())}
        for name, losses in _losses(found).items()
    ]
    return [*rows, {"strategy": FLOOR} | resampled("total", found.size.episodes * found.test_floor)]


def figure_4_curves(found: Koppejan) -> list[Record]:
    """The cumulative cost after each episode, as the mean over the test winds."""
    totals = {name: flights["costs"].mean(axis=0).cumsum() for name, flights in found.strategies.items()}
    totals[FLOOR] = found.test_floor.mean() * np.arange(1, found.size.episodes + 1)
    return [
        {"episode": episode + 1} | {name: float(values[episode]) for name, values in totals.items()}
        for episode in range(found.size.episodes)
    ]


def by_wind(found: Koppejan) -> list[Record]:
    losses = _losses(found)
    return [
        {"wind_u": u, "wind_v": v, "floor_cost": float(found.test_floor[wind])}
        | {f"loss of {name}": float(values[wind]) for name, values in losses.items()}
        for wind, (u, v) in enumerate(_winds(found.test).tolist())
    ]


def headline(found: Koppejan) -> Record:
    """The loss of hilkit's default as a share of that of the paper's best strategy."""
    losses = _losses(found)
    ours = losses.pop(DEFAULT)
    best = min(losses, key=lambda name: losses[name].mean())

    def share(pairs: Array, axis: int) -> Array:
        means = pairs.mean(axis=axis)
        return means[..., 0] / means[..., 1]

    # A few crashes can swamp a mean, so the median wind is compared too.
    in_median_wind = float(np.median(ours) / min(np.median(values) for values in losses.values()))
    facts = {
        "median_loss_ratio": in_median_wind,
        "best_paper_strategy": best,
        "best_paper_loss": float(losses[best].mean()),
    }
    return (
        facts
        | {"default_loss": float(ours.mean())}
        | resampled("loss_ratio", np.column_stack([ours, losses[best]]), share)
    )
