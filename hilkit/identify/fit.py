"""Fits a wind or a complete vehicle model to flight tables."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from hilkit.errors import InputError, RunError
from hilkit.identify.assemble import assemble
from hilkit.identify.axis import AXES, HORIZONTAL
from hilkit.identify.batch import fit_axes
from hilkit.identify.belief import BIASES, DRAGS, GAINS, GUSTS, OWNED, WINDS
from hilkit.identify.evidence import (
    WIND_ONLY,
    Evidence,
    gather,
    winds_by_table,
    with_disputes,
    with_filter_allowance,
)
from hilkit.identify.result import AXIS_NAMES, KINDS, Fit, Parameter, Verdict
from hilkit.identify.samples import last_share, within, without_glitches
from hilkit.identify.verdict import LOOSE, Finding, disagreements, examine, identified_parameters, is_narrow
from hilkit.logs.table import MIN_FIT_SECONDS, FlightTable
from hilkit.sim.vehicle import CONSTANTS, MAX_LATENCY, PARAMETERS, TEMPEST, VehicleModel

MAX_SECONDS = 7200.0  # of flight in one fit, which bounds its time and memory
_SLOWEST = 0.5  # s between rows
_PASSING = ("amplitude", "step", "lift_loss")  # how the names end of what no fitted model has
_REPORTED = (*CONSTANTS, *BIASES[3:], BIASES[2], "latency", *WINDS, *GUSTS, "gust_memory")


def usable_tables(
    tables: FlightTable | Sequence[FlightTable], windows: Sequence[tuple[float, float]] = ()
) -> list[FlightTable]:
    """The tables cut to the windows. Raises if any of them cannot support a fit."""
    tables = [tables] if isinstance(tables, FlightTable) else tables
    if not tables:
        raise InputError("there is no log to fit")
    for start, end in windows:
        if not start < end:
            raise InputError(f"the window from {start:g} s to {end:g} s does not run forwards")
    cut = [within(table, windows) if windows else table for table in tables]
    for number, (table, part) in enumerate(zip(tables, cut, strict=True), 1):
        name = f"log {number}" if len(tables) > 1 else "this log"
        slow = table.period > _SLOWEST and f"its rows are {table.period:.2g} s apart, and a fit needs 2 Hz"
        if reason := table.refusal or slow:
            raise RunError(f"cannot fit {name}: {reason}")
        if part.airborne_seconds < MIN_FIT_SECONDS:
            start, end = table.time[[table.segments[0].start, table.segments[-1].stop - 1]]
            raise InputError(
                f"the window holds {part.airborne_seconds:.1f} s of {name}, and a fit needs "
                f"{MIN_FIT_SECONDS:g} s; it is airborne from {start:.1f} s to {end:.1f} s"
            )
    return cut


def _unfit(what: str, findings: Mapping[str, Finding]) -> RunError:
    by_reason: dict[str, list[str]] = {}
    for axis, finding in findings.items():
        by_reason.setdefault(finding.reason.split(";")[0], []).append(AXIS_NAMES[axis])
    causes = "; ".join(f"{', '.join(axes)}: {reason}" for reason, axes in by_reason.items())
    return RunError(f"{what} ({causes})")


def _winds(tables: Sequence[FlightTable], model: VehicleModel) -> tuple[tuple[float, float] | None, ...]:
    return tuple(posterior.wind if posterior else None for posterior in winds_by_table(tables, model))


def _complete(tables: Sequence[FlightTable], reference: VehicleModel, evidence: Evidence) -> Fit:
    evidence = with_disputes(evidence, tables, reference)
    findings, posterior = examine(tables, evidence, reference), evidence.posterior
    measured = [axis for axis in AXES if findings[axis].measured]
    known = identified_parameters(posterior, findings)
    windy = set(AXES[:HORIZONTAL]) <= set(measured)
    if not windy and not any(finding.identified for finding in findings.values()):
        raise _unfit("no axis can be identified", findings)
    # The verdicts are on what the data say. The intervals, and the ranges in the file, allow for more.
    evidence = with_filter_allowance(evidence, tables)
    posterior = evidence.posterior
    if posterior.doubt("w_drag") > LOOSE:
        known.discard("w_drag")
    model = assemble(evidence, reference, measured, known)

    # An axis that cannot be believed says no more than the prior did.
    unheard = {
        name for axis, names in zip(AXES, OWNED, strict=True) if axis not in measured for name in names
    }
    if not set(AXES[HORIZONTAL:]) & set(measured):
        unheard.add("latency")
    prior = fit_axes(evidence.samples, reference, chosen=())
    parameters = {
        name: Parameter.around(
            getattr(model, name), (prior if name in unheard else posterior).spans[name], name in known
        )
        for name in _REPORTED
    }

    latency = parameters["latency"]
    parameters["latency"] = replace(latency, low=max(latency.low, 0.0), high=min(latency.high, MAX_LATENCY))

    notes, wind = [], (model.wind_u, model.wind_v) if windy else None
    if stand_ins := [AXIS_NAMES[axis] for axis in AXES[HORIZONTAL:] if not findings[axis].identified]:
        notes.append(
            f"in {', '.join(stand_ins)} the model is {reference.name}, not this vehicle: "
            "log a flight that identifies every axis before trusting a policy evolved on it"
        )
    if evidence.disputed:
        notes.append(
            f"the logs disagree on {', '.join(evidence.disputed)}, as if the vehicle or its link had "
            "changed: fit them one at a time"
        )
    if flipped := [name for name in GAINS[HORIZONTAL:] if getattr(model, name) * getattr(TEMPEST, name) < 0]:
        notes.append(
            f"the shipped policies expect the other sign of {', '.join(flipped)} and crash this model: "
            "evolve one for it, or reverse the command with --columns"
        )
    if windy and not disagreements(posterior, reference, known):
        wind = fit_axes(evidence.samples, reference, WIND_ONLY, AXES[:HORIZONTAL], evidence.other_winds).wind
        notes.append(
            f"no constant differs from those of {reference.name} beyond doubt, so the wind is reckoned with "
            "its drags, and is as far off as they are; wind_u and wind_v go with the model's drags"
        )
    elif windy and not {"u_drag", "v_drag"} <= known:
        notes.append(f"the wind rests on a drag of {reference.name}, and is as far off as that is")
    if findings["v"].identified and "side_thrust" not in known:
        notes.append(
            "at a steady heading side_thrust cannot be told from wind; the wind's interval allows for it"
        )
    winds = _winds(tables, model) if windy and len(tables) > 1 else (wind,) * len(tables)
    verdicts = {
        axis: Verdict(finding.identified, finding.reason, evidence.held_out[axis])
        for axis, finding in findings.items()
    }
    return Fit(
        "complete", model, wind, winds, parameters, verdicts, notes=tuple(notes), unheard=frozenset(unheard)
    )


def _wind(tables: Sequence[FlightTable], reference: VehicleModel, complete: Evidence) -> Fit:
    findings = examine(tables, complete, reference)
    if lacking := {axis: findings[axis] for axis in AXES[:HORIZONTAL] if not findings[axis].measured}:
        raise _unfit("cannot fit the wind", lacking)
    evidence = gather(tables, reference, complete=False)
    posterior = evidence.posterior
    known = identified_parameters(complete.posterior, findings)
    wrong = disagreements(with_filter_allowance(complete, tables).posterior, reference, known)
    parameters, verdicts = {}, {}
    for axis, name, drag in zip(AXES, WINDS, DRAGS, strict=False):
        # The reference's drags are no measure of a vehicle that is plainly another.
        low, high = span = (complete.posterior if wrong else posterior).spans[name]
        reason = "" if is_narrow(posterior, name) else "the wind is unsteady"
        if wrong and not (drag in known and low <= posterior.values[name] <= high):
            reason = f"{drag} may not be that of {reference.name}"
        parameters[name] = Parameter.around(posterior.values[name], span, not reason)
        verdicts[axis] = Verdict(not reason, reason, evidence.held_out[axis])
    # A user's own vehicle file says what of it was measured. Nothing of the Tempest's was, on this vehicle.
    unmeasured = (*CONSTANTS, *GUSTS, "latency") if reference == TEMPEST else reference.assumed
    assumed = [name for name in unmeasured if name not in WINDS]
    assumed += [name for name in WINDS if not parameters[name].identified]
    model = reference.fixing(wind_u=posterior.wind[0], wind_v=posterior.wind[1])
    model = replace(model.varying(**{name: posterior.spans[name] for name in WINDS}), assumed=tuple(assumed))

    notes = [f"wind is felt through drag, which is taken to be that of {reference.name}"]
    if wrong:
        notes.append(
            f"this vehicle differs from {reference.name} in {', '.join(wrong)}: fit the complete model"
        )
    winds = _winds(tables, reference) if len(tables) > 1 else (posterior.wind,)
    return Fit("wind", model, posterior.wind, winds, parameters, verdicts, notes=tuple(notes))


def fit(
    tables: FlightTable | Sequence[FlightTable],
    kind: str = "complete",
    *,
    reference: VehicleModel = TEMPEST,
    windows: Sequence[tuple[float, float]] = (),
) -> Fit:
    """Fit one vehicle to one or more flights, each of which may have had its own wind.

    `reference` gives the constants of a wind fit, and the stand-ins for what a complete fit cannot
    identify. `windows` are (start, end) times on each log's clock. Raises RunError, with the reason, if the
    data support no model.
    """
    if kind not in KINDS:
        raise InputError(f"there is no model named {kind!r}; choose {' or '.join(KINDS)}")
    usable, notes = usable_tables(tables, windows), []
    if (share := MAX_SECONDS / sum(table.airborne_seconds for table in usable)) < 1:
        usable = [last_share(table, max(share, MIN_FIT_SECONDS / table.airborne_seconds)) for table in usable]
        notes.append(f"a fit takes two hours of flight, so only the last {share:.0%} of each log was used")
    cleaned = [without_glitches(table) for table in usable]
    if glitches := sum(count for _, count in cleaned):
        usable = [table for table, _ in cleaned]
        notes.append(f"rows left out because a velocity or rate leaps away and straight back: {glitches}")
    reference = reference.fixing(**{name: 0.0 for name in PARAMETERS if name.endswith(_PASSING)})
    evidence = gather(usable, reference, complete=True)
    result = (_complete if kind == "complete" else _wind)(usable, reference, evidence)
    notes += result.notes
    if evidence.other_winds:
        notes.append("the logs were flown in different winds, and the model has that of the last")
    for axis, (number, time) in evidence.posterior.shifts.items():
        where = f" of log {number + 1}" if len(usable) > 1 and number is not None else ""
        what = f"the {AXIS_NAMES[axis]} trim{where}"
        notes.append(
            f"{what} wanders, as in an unsteady wind, and the model has its mean"
            if time is None
            else f"{what} shifts at about {time:.0f} s, so something changed: fit a window on one side"
        )
    return replace(result, seconds=sum(table.airborne_seconds for table in usable), notes=tuple(notes))
