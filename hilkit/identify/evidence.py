"""All that the data say before any verdict: the fit, its halves, and how each half predicts the other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from hilkit.identify.axis import AXES, HORIZONTAL
from hilkit.identify.batch import WIDE, Posterior, fit_axes
from hilkit.identify.belief import DRAGS, GAINS, GUSTS, OWNED, WINDS, Z95, within_limits
from hilkit.identify.refine import RATES, refine
from hilkit.identify.response import predict_response, r_squared
from hilkit.identify.samples import Samples, calmed, halves, lateness, sample
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import MAX_LATENCY, SUBSTEP, VehicleModel

WIND_ONLY = {name: WIDE[name] for name in (*WINDS, "gust_memory")}
# What the gyro filters and state estimators of PX4 and ArduPilot did to fits of a simulated Tempest.
_FILTER_ERRORS = {**dict.fromkeys((*DRAGS[3:], *GAINS[3:]), 0.1), "collective_gain": 0.2, "w_drag": 1.0}
_UNSEEN = 5.0  # the least such share, per second between rows: an autopilot's commands change unlogged there
_APART = 3.5  # deviations between two logs' values
_SAME_VEHICLE = 0.1  # share by which a constant may differ between logs, however sure each is
_SAME_LATENCY = 0.02  # s
_CLEARLY = 0.03  # a difference in held-out R² that decides between two fits


@dataclass(frozen=True)
class Evidence:
    samples: Samples
    posterior: Posterior
    other_winds: tuple[int, ...]  # the tables whose wind is not that of the last
    held_out: Mapping[str, float]  # R² by axis
    refined: tuple[str, ...] = ()  # the axes that were fitted on simulation error
    disputed: tuple[str, ...] = ()  # the parameters on which pooled tables disagree


def winds_by_table(tables: Sequence[FlightTable], model: VehicleModel) -> list[Posterior | None]:
    """Each table's wind on a given vehicle; None for one that lacks the signals."""
    parts = (sample([table], model) for table in tables)
    return [
        fit_axes(samples, model, WIND_ONLY, AXES[:HORIZONTAL]) if samples.axes[0].counted.any() else None
        for samples in parts
    ]


def _differ(first: Posterior, second: Posterior, name: str) -> bool:
    if name == "latency":
        lows, highs = zip(first.spans[name], second.spans[name], strict=True)
        return max(lows) - min(highs) > _SAME_LATENCY
    slack = 0.0 if name in WINDS else _SAME_VEHICLE * abs(first.values[name])
    doubt = math.hypot(first.deviations[name], second.deviations[name])
    return abs(first.values[name] - second.values[name]) > max(_APART * doubt, slack)


def _other_winds(
    tables: Sequence[FlightTable], samples: Samples, reference: VehicleModel, free: Mapping[str, float]
) -> tuple[int, ...]:
    windy = np.unique(samples.axes[0].table).tolist()
    if len(windy) < 2:
        return ()
    vehicle = fit_axes(samples, reference, free, AXES[:HORIZONTAL], windy[:-1]).vehicle(reference)
    winds = {number: wind for number, wind in enumerate(winds_by_table(tables, vehicle)) if wind}
    last = winds[max(winds)]
    return tuple(number for number, wind in winds.items() if any(_differ(wind, last, name) for name in WINDS))


def with_disputes(evidence: Evidence, tables: Sequence[FlightTable], reference: VehicleModel) -> Evidence:
    """Where pooled tables are not of one vehicle or link, stretch the intervals over what each says alone."""
    if len(tables) < 2:
        return evidence
    alone = [fit_axes(sample([calmed(table)], reference), reference) for table in tables]
    spans, disputed = dict(evidence.posterior.spans), []
    for name in (*DRAGS[3:], *GAINS[HORIZONTAL:], "latency"):
        rivals = [each for pair in combinations(alone, 2) if _differ(*pair, name) for each in pair]
        if rivals:
            ends = [*spans[name], *(end for rival in rivals for end in rival.spans[name])]
            spans[name] = min(ends), max(ends)
            disputed.append(name)
    return replace(evidence, posterior=replace(evidence.posterior, spans=spans), disputed=tuple(disputed))


def _in_time(
    table: FlightTable, posterior: Posterior, reference: VehicleModel
) -> tuple[FlightTable, VehicleModel]:
    """A table and a vehicle to fly along it, with commands that were logged late put back."""
    latency = posterior.values["latency"]
    rows, actions = max(math.ceil(-latency / table.period), 0), table.actions.copy()
    for segment in table.segments if rows else ():
        actions[segment][:-rows] = table.actions[segment][rows:]
    vehicle = posterior.vehicle(reference).fixing(
        latency=min(max(latency + rows * table.period, 0.0), MAX_LATENCY)
    )
    return replace(table, actions=actions), vehicle


def _held_out(
    parts: Sequence[Sequence[FlightTable]],
    by_half: Sequence[Posterior],
    reference: VehicleModel,
    other_winds: Sequence[int],
) -> dict[str, float]:
    responses = []
    for seen, unseen, posterior in zip(parts, reversed(parts), by_half, strict=True):
        for number, table in enumerate(unseen):
            timely, vehicle = _in_time(table, posterior, reference)
            if number in other_winds and (own := winds_by_table([seen[number]], vehicle)[0]):
                vehicle = vehicle.fixing(wind_u=own.wind[0], wind_v=own.wind[1])
            responses.append(predict_response(timely, vehicle))
    return r_squared(responses)


def _widened(posterior: Posterior, rivals: Sequence[Posterior]) -> Posterior:
    """Where the noise model does not hold, an interval also takes in what other sound fits found."""
    names = [name for axis in posterior.misfits for name in OWNED[AXES.index(axis)] if name not in GUSTS]
    spans, deviations = dict(posterior.spans), dict(posterior.deviations)
    if posterior.misfits & set(RATES):
        names.append("latency")
        spans["latency"] = (
            spans["latency"][0] - SUBSTEP,
            min(spans["latency"][1] + SUBSTEP, MAX_LATENCY),
        )
    for name in names:
        found = [*spans[name], posterior.values[name], *(rival.values[name] for rival in rivals)]
        spans[name], deviations[name] = (min(found), max(found)), (max(found) - min(found)) / (2 * Z95)
    return replace(posterior, spans=spans, deviations=deviations)


def with_filter_allowance(evidence: Evidence, tables: Sequence[FlightTable]) -> Evidence:
    """Widen the intervals of a flight that went through an autopilot, whose filters no log reveals.

    The signs of one are commands logged out of step, a rate that the model does not wholly explain, or a
    latency between the simulator's steps.
    """
    posterior = evidence.posterior
    low, high = (end / SUBSTEP for end in posterior.spans["latency"])
    between_steps = math.ceil(low - 1e-6) > high + 1e-6
    late = max(map(lateness, tables))
    if not (late or posterior.misfits & set(RATES) or between_steps):
        return evidence
    spans, deviations = dict(posterior.spans), dict(posterior.deviations)
    for name, least in _FILTER_ERRORS.items():
        share = max(least, _UNSEEN * late)
        value, (low, high) = posterior.values[name], spans[name]
        low, high = (math.hypot(end - value, share * value) for end in (low, high))
        spans[name] = within_limits(name, value - low), within_limits(name, value + high)
        deviations[name] = math.hypot(deviations[name], share * value / Z95)
    spans["latency"] = spans["latency"][0] - SUBSTEP / 2, spans["latency"][1] + SUBSTEP / 2
    return replace(evidence, posterior=replace(posterior, spans=spans, deviations=deviations))


def _signed(reference: VehicleModel, posterior: Posterior) -> VehicleModel:
    """The reference with each gain turned the way that the posterior is sure of."""
    return reference.fixing(
        **{name: posterior.values[name] for name in GAINS[3:] if posterior.doubt(name) < 1}
    )


def gather(tables: Sequence[FlightTable], reference: VehicleModel, complete: bool) -> Evidence:
    """Fit the complete model, or else the wind alone."""
    free, chosen = (WIDE, AXES) if complete else (WIND_ONLY, AXES[:HORIZONTAL])
    latency = None if complete else reference.latency
    calm = [calmed(table) for table in tables]
    samples = sample(calm, reference)
    other_winds = _other_winds(tables, samples, reference, free)
    parts, calm_parts = (list(zip(*map(halves, each), strict=True)) for each in (tables, calm))
    posterior = fit_axes(samples, reference, free, chosen, other_winds, latency)
    by_half = [
        fit_axes(sample(part, reference), reference, free, chosen, other_winds, latency, posterior)
        for part in calm_parts
    ]
    held_out = _held_out(parts, by_half, reference, other_winds)

    refinement = refine(calm_parts, _signed(reference, posterior)) if posterior.misfits & set(RATES) else None
    if refinement:
        better = [
            replace(half, values=half.values | values)
            for half, values in zip(by_half, refinement.halves, strict=True)
        ]
        scores = _held_out(parts, better, reference, other_winds)
        # Feedback biases the simulation error, and smoothing the one-step error. The fit that is free of
        # its flaw stands unless the other predicts clearly better, and the interval takes in both.
        smoothed = any(one is not other for one, other in zip(calm, tables, strict=True))
        gained = np.mean([scores[axis] - held_out[axis] for axis in refinement.axes])
        if not gained <= (-_CLEARLY if smoothed else _CLEARLY):
            refined = replace(
                posterior,
                values=posterior.values | refinement.values,
                spans=posterior.spans | refinement.spans,
                misfits=posterior.misfits | set(refinement.axes),
            )
            return Evidence(
                samples, _widened(refined, [*better, posterior]), other_winds, scores, refinement.axes
            )
        by_half.append(replace(posterior, values=posterior.values | refinement.values))
    return Evidence(samples, _widened(posterior, by_half), other_winds, held_out)
