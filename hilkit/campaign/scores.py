"""Means, quantiles and crash rates, with 95% intervals."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from scipy.special import stdtrit

from hilkit.campaign.pieces import Arrays
from hilkit.sim.evaluate import Evaluation
from hilkit.sim.rollout import Outcomes
from hilkit.state import Array

Record: TypeAlias = dict[str, Any]  # a row of a table of results

_RESAMPLES = 4000


def score(flights: Arrays) -> Record:
    """Of `costs` and `crashed` [aircraft, episodes]. Intervals count aircraft, which are independent."""
    costs, crashed = flights["costs"], flights["crashed"]
    means, lost = costs.mean(axis=1), np.asarray(crashed.any(axis=1))
    count, survivors = len(means), costs[~crashed]
    by_aircraft = Evaluation(Outcomes(-means, np.zeros(count), lost))
    low, median, high = np.percentile(survivors, [5, 50, 95]).tolist() if len(survivors) else [np.nan] * 3
    return {
        "aircraft": count,
        "episodes": costs.size,
        "mean_cost": float(means.mean()),
        "mean_error": float(stdtrit(count - 1, 0.975) * by_aircraft.std_return / np.sqrt(count)),
        "survivors_p5": low,
        "survivors_median": median,
        "survivors_p95": high,
        "crashes": int(crashed.sum()),
        "crashed_aircraft": by_aircraft.crashes,
        "crashed_share_bound": by_aircraft.crash_rate_bound,
    }


def resampled(name: str, values: Array, statistic: Callable[..., Array] = np.mean) -> Record:
    """A statistic of some independent values, and its bootstrap interval, which suits skewed costs."""
    picks = np.random.default_rng(0).integers(len(values), size=(_RESAMPLES, len(values)))
    low, high = np.percentile(statistic(values[picks], axis=1), [2.5, 97.5]).tolist()
    return {name: float(statistic(values, axis=0)), f"{name}_low": low, f"{name}_high": high}
