"""All that the data say before any verdict: the fit, its halves, and how each half predicts the other."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from hilkit.identify.axis import AXES, HORIZONTAL
from hilkit.identify.batch import WIDE, Posterior, fit_axes
from hilkit.identify.belief import GAINS, GUSTS, OWNED, WINDS, Z95
from hilkit.identify.refine import RATES, refine
from hilkit.identify.response import predict_response, r_squared
from hilkit.identify.samples import Samples, calmed, halves, sample
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import MAX_LATENCY, SUBSTEP, VehicleModel

WIND_ONLY = {name: WIDE[name] for name in (*WINDS, "gust_memory")}
_SAME_WIND = 3.5  # deviations between two logs' winds
_CLEARLY_WORSE = 0.03  # a loss of held-out R² for which a refinement is turned down


@dataclass(frozen=True)
class Evidence:
    samples: Samples
    posterior: Posterior
    other_winds: tuple[int, ...]  # the tables whose wind is not that of the last
    held_out: Mapping[str, float]  # R² by axis
    refined: tuple[str, ...] = ()  # the axes that were fitted on simulation error


def winds_by_table(tables: Sequence[FlightTable], model: VehicleModel) -> list[Posterior | None]:
    """Each table's wind on a given vehicle; None for one that lacks the signals."""
    parts = (sample([table], model) for table in tables)
    return [
        fit_axes(samples, model, WIND_ONLY, AXES[:HORIZONTAL]) if samples.axes[0].counted.any() else None
        for samples in parts
    ]


def _differ(first: Posterior, second: Posterior) -> bool:
    return any(
        abs(first.values[name] - second.values[name])
        > _SAME_WIND * math.hypot(first.deviations[name], second.deviations[name])
        for name in WINDS
    )


def _other_winds(
    tables: Sequence[FlightTable], samples: Samples, reference: VehicleModel, free: Mapping[str, float]
) -> tuple[int, ...]:
    windy = np.unique(samples.axes[0].table).tolist()
    if len(windy) < 2:
        return ()
    vehicle = reference.fixing(**fit_axes(samples, reference, free, AXES[:HORIZONTAL], windy[:-1]).values)
    winds = {number: wind for number, wind in enumerate(winds_by_table(tables, vehicle)) if wind}
    return tuple(number for number, wind in winds.items() if _differ(wind, winds[max(winds)]))


def _held_out(
    parts: Sequence[Sequence[FlightTable]], models: Sequence[VehicleModel], other_winds: Sequence[int]
) -> dict[str, float]:
    responses = []
    for seen, unseen, model in zip(parts, reversed(parts), models, strict=True):
        for number, table in enumerate(unseen):
            wind = winds_by_table([seen[number]], model)[0] if number in other_winds else None
            here = model.fixing(**{name: wind.values[name] for name in WINDS}) if wind else model
            responses.append(predict_response(table, here))
    return r_squared(responses)


def _widened(posterior: Posterior, rivals: Sequence[Mapping[str, float]]) -> Posterior:
    """Where the noise model does not hold, an interval also takes in what other sound fits found."""
    names = [name for axis in posterior.misfits for name in OWNED[AXES.index(axis)] if name not in GUSTS]
    spans, deviations = dict(posterior.spans), dict(posterior.deviations)
    if posterior.misfits & set(RATES):
        names.append("latency")
        spans["latency"] = (
            max(spans["latency"][0] - SUBSTEP, 0.0),
            min(spans["latency"][1] + SUBSTEP, MAX_LATENCY),
        )
    for name in names:
        found = [*spans[name], posterior.values[name], *(rival[name] for rival in rivals)]
        spans[name], deviations[name] = (min(found), max(found)), (max(found) - min(found)) / (2 * Z95)
    return replace(posterior, spans=spans, deviations=deviations)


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
    posterior, *by_half = (
        fit_axes(each, reference, free, chosen, other_winds, latency)
        for each in (samples, *(sample(part, reference) for part in calm_parts))
    )
    rivals = [half.values for half in by_half]
    held_out = _held_out(parts, [reference.fixing(**values) for values in rivals], other_winds)

    refinement = refine(calm_parts, _signed(reference, posterior)) if posterior.misfits & set(RATES) else None
    if refinement:
        better = [values | half for values, half in zip(rivals, refinement.halves, strict=True)]
        scores = _held_out(parts, [reference.fixing(**values) for values in better], other_winds)
        if not np.mean([held_out[axis] - scores[axis] for axis in refinement.axes]) > _CLEARLY_WORSE:
            refined = replace(
                posterior,
                values=posterior.values | refinement.values,
                spans=posterior.spans | refinement.spans,
                misfits=posterior.misfits | set(refinement.axes),
            )
            # Feedback can bias the simulation error, so the first fit's value stays within the interval.
            widened = _widened(refined, [*better, posterior.values])
            return Evidence(samples, widened, other_winds, scores, refinement.axes)
    return Evidence(samples, _widened(posterior, rivals), other_winds, held_out)
