"""Decides what a fit has identified, and says why not in an engineer's words."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hilkit.identify.axis import AXES, COMMAND_OF, HORIZONTAL, INPUTS, NEXT
from hilkit.identify.batch import WIDE, Posterior
from hilkit.identify.belief import DRAGS, GAINS, GUSTS, OWNED, WINDS
from hilkit.identify.evidence import Evidence
from hilkit.identify.refine import LEAST_R_SQUARED, RATES
from hilkit.identify.response import lacking
from hilkit.logs.table import FlightTable
from hilkit.sim.vehicle import CONSTANTS, PARAMETERS, VehicleModel
from hilkit.state import ACTIONS, PERIOD

# The most doubt in an identified constant. The loose limit is for the velocity drags, which matter little
# in hover, and for axes that predict held-out data. One refined on such predictions must only exclude zero.
TIGHT, LOOSE, _ROUGH, _NOT_ZERO = 0.25, 0.5, 0.75, 0.95
_WIDEST = {"wind_u": 4.0, "wind_v": 4.0, "latency": 0.1 + 1e-9}  # from end to end of the interval
_LEAST_SECONDS = 3.0
_STILL = 1e-4  # spread of a command that never moved
# Rows further apart miss commands, and gains then read far too low however well they predict.
_SLOWEST = 1.4 * PERIOD
_MATCH = 3.5  # deviations within which a constant matches the reference's


@dataclass(frozen=True)
class Finding:
    measured: bool  # whether the data can be believed for the axis's trim and gusts
    identified: bool
    reason: str


def is_narrow(posterior: Posterior, name: str) -> bool:
    """Whether the wind or the latency is known well enough to be of use."""
    low, high = posterior.spans[name]
    return high - low <= _WIDEST[name]


def absence(tables: Sequence[FlightTable], evidence: Evidence, index: int) -> str | None:
    """Why there is nothing to fit an axis to, if so."""
    rows, lacks = evidence.samples.axes[index], [lacking(table)[AXES[index]] for table in tables]
    if all(lacks):
        return f"the log has no {', '.join(lacks[-1])}"
    if rows.counted.sum() * evidence.samples.period < _LEAST_SECONDS:
        return "too little of the flight is free of gaps"
    if not np.ptp(rows.columns[:, NEXT]):
        return f"{AXES[index]} never changes"
    return None


def _vague(posterior: Posterior, name: str) -> str:
    low, high = posterior.spans[name]
    return f"{name} could be anything from {low:.3g} to {high:.3g}"


def _examine_commanded(evidence: Evidence, reference: VehicleModel, index: int) -> Finding:
    axis, command, posterior = AXES[index], ACTIONS[COMMAND_OF[index]], evidence.posterior
    misfit = axis in posterior.misfits
    predicts = axis in RATES and evidence.held_out[axis] >= LEAST_R_SQUARED
    opposite = posterior.values[GAINS[index]] * getattr(reference, GAINS[index]) < 0
    worst = max([GAINS[index], *([DRAGS[index]] if axis in RATES else [])], key=posterior.doubt)

    if evidence.samples.axes[index].columns[:, INPUTS].std() < _STILL:
        return Finding(False, False, f"the {command} never moves")
    if abs(posterior.values[GAINS[index]]) >= PARAMETERS[GAINS[index]]["limits"][1]:
        return Finding(False, False, f"its gain is beyond any helicopter's; is the {command} scaled to ±1?")
    if (period := evidence.samples.period) > _SLOWEST:
        return Finding(False, False, f"a log at {1 / period:.2g} Hz is too slow to follow it; log at 50 Hz")
    if misfit and axis in RATES and not predicts:
        return Finding(False, False, f"no response to the {command} predicts held-out data; excite it")
    if not posterior.doubt(worst) <= (
        _NOT_ZERO if axis in evidence.refined else LOOSE if predicts else TIGHT
    ):
        return Finding(not misfit, False, f"{_vague(posterior, worst)}; excite the {command}")
    if misfit and opposite and not predicts:
        return Finding(False, False, f"it seems to move against the {command}, as under strong feedback")
    remarks = {
        "refined on the simulated response": axis in evidence.refined,
        "intervals widened for what the model misses": misfit and axis not in evidence.refined,
        "its time constant is only roughly known": posterior.doubt(worst) > LOOSE,
        f"its gain has the opposite sign to that of {reference.name}": opposite,
    }
    return Finding(True, True, "; ".join(remark for remark, holds in remarks.items() if holds))


def examine(tables: Sequence[FlightTable], evidence: Evidence, reference: VehicleModel) -> dict[str, Finding]:
    findings, posterior = {}, evidence.posterior
    for index, axis in enumerate(AXES):
        if reason := absence(tables, evidence, index):
            findings[axis] = Finding(False, False, reason)
        elif index >= HORIZONTAL:
            findings[axis] = _examine_commanded(evidence, reference, index)
        elif axis in posterior.shifts:
            findings[axis] = Finding(True, False, "its drag cannot be told from a wind that changes")
        elif not posterior.doubt(DRAGS[index]) <= LOOSE:
            findings[axis] = Finding(True, False, f"{_vague(posterior, DRAGS[index])}; move about more")
        else:
            remark = "intervals widened for what the model misses" if axis in posterior.misfits else ""
            findings[axis] = Finding(True, True, remark)
    return findings


def identified_parameters(posterior: Posterior, findings: dict[str, Finding]) -> set[str]:
    names = {
        name for axis, owned in zip(AXES, OWNED, strict=True) if findings[axis].identified for name in owned
    }
    # A velocity's gusts hardly depend on its drag.
    names |= {GUSTS[index] for index in range(HORIZONTAL) if findings[AXES[index]].measured}
    if any(findings[axis].identified for axis in AXES[HORIZONTAL:]):
        names.add("latency")
    doubtful = {name for name in (*WINDS, "latency") if not is_narrow(posterior, name)}
    limits = {"w_drag": LOOSE, **dict.fromkeys(GUSTS, _ROUGH)}
    doubtful |= {name for name, limit in limits.items() if not posterior.doubt(name) <= limit}
    if posterior.deviations["side_thrust"] > WIDE["side_thrust"] / 2:  # the prior has done most of the work
        doubtful.add("side_thrust")
    names -= doubtful
    return names | {"gust_memory"} if names & set(GUSTS) else names


def disagreements(posterior: Posterior, reference: VehicleModel, identified: set[str]) -> list[str]:
    """The identified constants that cannot be the reference's."""
    return [
        name
        for name in CONSTANTS
        if name in identified
        and abs(posterior.values[name] - getattr(reference, name)) > _MATCH * posterior.deviations[name]
    ]
