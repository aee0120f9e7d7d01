"""A fit as text."""

import math

from hilkit.identify.result import AXIS_NAMES, Fit, Parameter, Verdict
from hilkit.sim.vehicle import PARAMETERS


def _parameter_line(name: str, parameter: Parameter, stand_in: str) -> str:
    # Two digits of the interval's width, which is all that the data support.
    width = parameter.high - parameter.low
    places = 3 if name == "latency" or not width else min(max(1 - math.floor(math.log10(width)), 1), 5)
    value, low, high = (
        f"{number:z.{places}f}" for number in (parameter.value, parameter.low, parameter.high)
    )
    status = "" if parameter.identified else stand_in
    return f"  {name:<18}{value:>10} {PARAMETERS[name]['unit']:<7}{low:>10} to {high:<10}{status}".rstrip()


def _verdict_line(axis: str, verdict: Verdict) -> str:
    score = verdict.held_out_r2
    shown = "-" if math.isnan(score) else "< 0" if score < 0 else f"{score:.2f}"
    finding = "identified" if verdict.identified else "NOT identified"
    return f"  {AXIS_NAMES[axis]:<10}{shown:>11}  {finding}{': ' if verdict.reason else ''}{verdict.reason}"


def summary(fit: Fit) -> str:
    logs = f" in {len(fit.winds)} logs" if len(fit.winds) > 1 else ""
    lines = [
        f"Fitted the {fit.kind} model to {fit.seconds:.0f} s of flight{logs} by the {fit.method} method.",
        "",
    ]
    lines += [f"  {'axis':<10}held-out R²  verdict", *(_verdict_line(*item) for item in fit.axes.items()), ""]

    stand_in = "assumed" if fit.method == "default" else "not identified"
    silent = [name for name in fit.parameters if name in fit.unheard]
    lines.append(f"  {'parameter':<18}{'value':>10} {'':<7}{'95% interval':>18}")
    lines += [
        _parameter_line(name, found, stand_in) for name, found in fit.parameters.items() if name not in silent
    ]
    if silent:
        lines.append(f"  assumed, for want of data: {', '.join(silent)}")

    lines.append("")
    if fit.wind:
        lines.append(f"Wind: {fit.wind[0]:z.2f},{fit.wind[1]:z.2f} m/s (from the north, from the east)")
    if len(set(fit.winds)) > 1:
        each = ("unknown" if wind is None else f"{wind[0]:z.2f},{wind[1]:z.2f}" for wind in fit.winds)
        lines.append(f"Wind in each log, on the model's drags: {'; '.join(each)}")
    lines += [f"Note: {note}." for note in fit.notes]
    return "\n".join(lines).rstrip()
