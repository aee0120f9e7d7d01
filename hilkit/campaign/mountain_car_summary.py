"""Means and significance tests of the Mountain Car comparison, and the claims that they bear out."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np
from scipy.stats import wilcoxon

from hilkit.campaign.mountain_car import EPISODES, METHODS
from hilkit.errors import InputError
from hilkit.state import Array

WINDOW = 500  # episodes: the paper's moving average
SIGNIFICANCE = 0.05
# Stretches of episodes, as shares of the run, so that they keep their meaning in a shorter one.
STAGES = {"first": (0, 250), "middle": (3750, 4250), "last": (13_000, 14_000), "whole": (0, 14_000)}


class _Claim(NamedTuple):
    text: str
    first: str
    relation: Literal["<", "=", "≥"]  # of the first method's steps to the second's
    second: str
    span: tuple[int, int]
    throughout: bool = False  # in every window of the span, rather than on average
    source: str = "paper"


_PAPER, _ALL = "online-eant-paper", STAGES["whole"]
_CLAIMS = (
    _Claim("Online-EANT beats Offline-EANT throughout", _PAPER, "<", "offline-eant", _ALL, True),
    _Claim("Online-EANT beats Offline-EANT on average", _PAPER, "<", "offline-eant", _ALL),
    _Claim("Sarsa beats Online-EANT at first", "sarsa", "<", _PAPER, STAGES["first"]),
    _Claim("Online-EANT is level with Sarsa near episode 4,000", _PAPER, "=", "sarsa", STAGES["middle"]),
    _Claim("Online-EANT beats Sarsa after episode 12,200", _PAPER, "<", "sarsa", (12_200, 14_000)),
    _Claim("Sarsa beats Offline-EANT throughout", "sarsa", "<", "offline-eant", _ALL, True),
    _Claim("ε = 0.01 does not improve Sarsa", "sarsa-exploring", "≥", "sarsa", _ALL),
    *(
        _Claim(
            f"The improved method ends ahead of {METHODS[other]}",
            "online-eant",
            "<",
            other,
            STAGES["last"],
            source="hilkit",
        )
        for other in ("sarsa", "sarsa-exploring", "sarsa-mmlf", _PAPER)
    ),
)


@dataclass(frozen=True)
class Score:
    """Mean steps an episode in each of `STAGES`, and their standard errors over the seeds."""

    method: str
    title: str
    means: dict[str, float]
    errors: dict[str, float]
    last_median: float


@dataclass(frozen=True)
class Finding:
    claim: str
    source: str  # "paper" or "hilkit"
    holds: bool
    difference: float  # steps an episode, the first method named less the second; the median over seeds
    p: float  # of Wilcoxon's two-sided signed-rank test; for a claim about every window, the largest
    detail: str


@dataclass(frozen=True)
class Summary:
    seeds: int
    episodes: int
    scores: list[Score]
    findings: list[Finding]


def summarise(lengths: Mapping[str, Array]) -> Summary:
    """`lengths` holds, by method, the steps [seeds, episodes] of runs on the same seeds."""
    shapes = {np.shape(runs) for runs in lengths.values()}
    seeds, episodes = next(iter(shapes))
    if len(shapes) > 1 or seeds < 2:
        raise InputError("the comparison needs the same runs of each method, on at least two seeds")
    scores = []
    for method, runs in lengths.items():
        stages = {stage: _means(runs, span) for stage, span in STAGES.items()}
        means = {stage: float(values.mean()) for stage, values in stages.items()}
        errors = {stage: float(values.std(ddof=1) / np.sqrt(seeds)) for stage, values in stages.items()}
        scores.append(Score(method, METHODS[method], means, errors, float(np.median(stages["last"]))))
    findings = [_test(claim, lengths) for claim in _CLAIMS if {claim.first, claim.second} <= lengths.keys()]
    return Summary(seeds, episodes, scores, findings)


def _means(runs: Array, span: tuple[int, int]) -> Array:
    """Each seed's mean over a span of the full-size run."""
    start, stop = (edge * runs.shape[1] // EPISODES for edge in span)
    return runs[:, start : max(stop, start + 1)].mean(axis=1)


def _compare(claim: _Claim, lengths: Mapping[str, Array], span: tuple[int, int]) -> tuple[bool, float, float]:
    first, second = _means(lengths[claim.first], span), _means(lengths[claim.second], span)
    # By ranks, because a car that no genome can free makes one episode in a million last for hours.
    difference = float(np.median(first - second))
    p = float(wilcoxon(first, second).pvalue) if np.any(first != second) else 1.0
    ahead = p < SIGNIFICANCE and difference < 0
    return {"<": ahead, "=": p >= SIGNIFICANCE, "≥": not ahead}[claim.relation], difference, p


def _test(claim: _Claim, lengths: Mapping[str, Array]) -> Finding:
    holds, difference, p = _compare(claim, lengths, claim.span)
    detail = f"{difference:+.1f} steps, p = {p:.2g}"
    if claim.throughout:
        windows = [_compare(claim, lengths, (start, start + WINDOW)) for start in range(*claim.span, WINDOW)]
        agreeing = sum(window[0] for window in windows)
        holds, p = agreeing == len(windows), max(window[2] for window in windows)
        detail = f"significant in {agreeing} of {len(windows)} windows"
    return Finding(claim.text, claim.source, holds, difference, p, detail)
