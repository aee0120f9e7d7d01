"""Builds a vehicle that flies from what was identified and stand-ins for the rest."""

import math
from dataclasses import replace

from hilkit.identify.axis import AXES, HORIZONTAL
from hilkit.identify.batch import WIDE, Posterior, fit_axes
from hilkit.identify.belief import BIASES, DRAGS, GAINS, OWNED, WINDS, within_limits
from hilkit.identify.evidence import Evidence
from hilkit.identify.result import SENSORS
from hilkit.identify.verdict import TIGHT
from hilkit.sim.conditions import ROUGH
from hilkit.sim.vehicle import CONSTANTS, PARAMETERS, VehicleModel

_TRIM = (*WINDS, *BIASES[HORIZONTAL:])
_SOUGHT = frozenset((*(name for names in OWNED for name in names), "latency", *SENSORS))


def _settle(evidence: Evidence, vehicle: VehicleModel, measured: list[str], latency: float) -> Posterior:
    """Fit the trim and the gusts again, around the constants and stand-ins that the vehicle will have."""
    free = {name: WIDE[name] for name in _TRIM}
    given = measured, evidence.other_winds, latency
    memory = {"gust_memory": WIDE["gust_memory"]}
    loose = fit_axes(evidence.samples, vehicle, free | memory, *given, evidence.posterior)
    # The simulator has one memory for all gusts, and their sizes depend on it.
    return fit_axes(
        evidence.samples, vehicle.fixing(gust_memory=loose.values["gust_memory"]), free, *given, loose
    )


def _sensors(evidence: Evidence, settled: Posterior, measured: list[str]) -> dict[str, float]:
    sizes = {
        "velocity_noise": settled.values["velocity_noise"] if set(AXES[:3]) & set(measured) else math.nan,
        "position_noise": evidence.samples.position_noise,
        "rate_noise": settled.values["rate_noise"] if set(AXES[3:]) & set(measured) else math.nan,
        "attitude_noise": evidence.samples.attitude_noise,
    }
    return {name: round(within_limits(name, size), 3) for name, size in sizes.items() if math.isfinite(size)}


def _around(
    name: str, value: float, span: tuple[float, float] = (-math.inf, math.inf)
) -> tuple[float, float]:
    """A constant's span, cut to a quarter of its value each way.

    A wider one comes of a drag and a gain that rise and fall together. Drawn apart over all of it, they
    would make vehicles that the data rule out.
    """
    reach = TIGHT * abs(value)
    low, high = max(min(span[0], value), value - reach), min(max(span[1], value), value + reach)
    return within_limits(name, low), within_limits(name, high)


def _latencies(evidence: Evidence, reference: VehicleModel, known: bool) -> tuple[float, float]:
    """An unknown latency gets a range too, since a policy evolved for none crashes with a little."""
    ends = [*evidence.posterior.spans["latency"]] if known or "latency" in evidence.disputed else []
    if not known:
        ends += (reference if max(reference.span("latency")) else ROUGH).span("latency")
    return within_limits("latency", min(ends)), within_limits("latency", max(ends))


def _rounded(number: float) -> float:
    """For people who read the vehicle file."""
    return float(f"{number:.6g}")


def assemble(
    evidence: Evidence, reference: VehicleModel, measured: list[str], known: set[str]
) -> VehicleModel:
    """`measured` are the axes whose data can be believed, and `known` the identified parameters."""
    posterior = evidence.posterior
    constants = {
        name: within_limits(name, posterior.values[name]) for name in (*CONSTANTS, "latency") if name in known
    }
    latency = posterior.values["latency"] if "latency" in known else reference.latency
    settled = _settle(evidence, reference.fixing(**constants), measured, latency)
    names = {name for axis in measured for name in OWNED[AXES.index(axis)]} - set(CONSTANTS) | {"gust_memory"}
    sensors = _sensors(evidence, settled, measured)
    values = {name: settled.values[name] for name in names} | constants | sensors

    spans = {}
    for name in PARAMETERS:
        if name in _TRIM and name in names:
            # The simulator draws each parameter by itself, so the trim's range is that for these constants.
            spans[name] = settled.spans[name]
        elif name == "latency":
            spans[name] = _latencies(evidence, reference, name in known)
        elif name in constants:
            spans[name] = _around(name, values[name], posterior.spans[name])
        elif name in (*DRAGS[3:], *GAINS[3:]):
            spans[name] = reference.uncertainty.get(name) or _around(name, getattr(reference, name))
        elif name in reference.uncertainty and name not in values:
            spans[name] = reference.uncertainty[name]
    assumed = tuple(name for name in PARAMETERS if name in _SOUGHT - known - set(sensors))
    values = {name: _rounded(value) for name, value in values.items()}
    spans = {name: (_rounded(low), _rounded(high)) for name, (low, high) in spans.items()}
    return replace(reference, **values, name="fitted", uncertainty=spans, assumed=assumed)
