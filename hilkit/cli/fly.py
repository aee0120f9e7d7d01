"""`hilkit fly`."""

import gc
import math
import secrets
import sys
from contextlib import ExitStack, closing
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from hilkit.cli import options, output
from hilkit.cli.fly_link import link_options
from hilkit.cli.stopping import stopped_by_signals
from hilkit.errors import InputError
from hilkit.files import check_writable, unused_path
from hilkit.mavlink.options import LinkOptions

if TYPE_CHECKING:
    from hilkit.flight.session import FlightSummary

_SIMULATED_DURATION = 60.0  # s


def _choice(*names: str) -> click.Choice[str]:
    return click.Choice(names, case_sensitive=False)


@click.command()
@click.option("--sim", is_flag=True, help="Fly the built-in simulator.")
@link_options
@options.wind
@options.vehicle
@options.latency
@options.conditions
@click.option("--wind-step", type=options.Numbers("t,u,v", "60,-2,1"), help="At T s, the wind becomes U,V.")
@click.option("--wind-wave", type=options.Numbers("u,v,hz", "2,1,0.05"), help="Add a sine of amplitude U,V.")
@click.option(
    "--lift-loss", type=options.Numbers("t,share", "60,0.2"), help="At T s, lose a share of the lift."
)
@click.option(
    "--policy", metavar="NAME|FILE|DIR", help="robust by default. A folder is a library to select from."
)
@click.option("--fallback", metavar="NAME|FILE", help="The guard's policy; robust by default.")
@click.option(
    "--adapt",
    type=_choice("off", "select", "wind", "complete", "eant"),
    help="How to learn in flight: complete with --sim, but off on a link or with a named policy.",
)
@click.option("--one-shot", is_flag=True, help="With wind or complete: evolve once, not incrementally.")
@click.option(
    "--select-by", type=_choice("trial", "model"), help="Fly each policy (default), or trust the fit."
)
@click.option(
    "--trial-seconds", type=options.Finite(1, 590), metavar="S", help="Of each policy; 15 by default."
)
@click.option("--population", type=options.FILE, metavar="FILE", help="With eant: go on from this one.")
@click.option(
    "--watch", type=options.FILE, metavar="DIR", help="Test and fly ONNX files dropped in this folder."
)
@click.option("--excite", type=_choice("noise", "sweep", "doublet"), help="Add a signal that helps `fit`.")
@click.option("--excite-size", type=options.Finite(0, 0.5), metavar="X", help="Its size; 0.02 by default.")
@click.option(
    "--fence", type=options.Finite(0.5, 18), metavar="M", help="The guard's range: 10 m, or 5 on a link."
)
@click.option(
    "--duration", type=options.Finite(0.1, 1e7), metavar="S", help="60 s with --sim; else until Ctrl-C."
)
@options.speed()
@options.seed
@click.option("--log", type=options.FILE, metavar="FILE", help="By default a new file in flights/.")
@options.as_json
def command(sim: bool, link: LinkOptions | None, as_json: bool, **given: Any) -> int:
    """Fly a policy in the simulator or through an autopilot.

    With --sim and --hil, the options for wind, vehicle, latency and conditions set the simulated truth,
    which the on-board side never sees. With --mavlink alone, --vehicle is the model that it starts from.
    """
    if sim == (link is not None):
        raise InputError("choose either --sim, or --mavlink URL or --hil STACK")
    output.announce_compiling()
    given["seed"] = secrets.randbelow(2**32) if given["seed"] is None else given["seed"]
    with ExitStack() as stack:
        summary = _fly(link, given, as_json, stack)
    output.finish(_summary_text(summary, given["seed"]), _summary_keys(summary, given["seed"]), as_json)
    return int(summary.ending.crashed or summary.ending.failed)


def _fly(link: LinkOptions | None, given: dict[str, Any], as_json: bool, stack: ExitStack) -> "FlightSummary":
    from hilkit.cli.fly_setup import check_fallback, on_board_setup, simulated_truth
    from hilkit.cli.fly_view import FlightView
    from hilkit.flight.loop import load_kernels
    from hilkit.flight.session import FlightOptions, fly, new_log_path
    from hilkit.flight.simulated import SimulatedVehicle
    from hilkit.sim.vehicle import TEMPEST
    from hilkit.sim.vehicle_file import load_vehicle, vehicle_document

    model = load_vehicle(given["vehicle"]) if given["vehicle"] else None
    truth = simulated_truth(link, model, given)
    setup = on_board_setup(link, model if truth is None else None, given, stack)
    if truth is not None:
        check_fallback(setup, truth, given)
    load_kernels(setup)  # while Ctrl-C can still interrupt compiling
    if given["log"]:
        check_writable(given["log"])
    log: Path = given["log"] or new_log_path()
    if not given["log"]:
        stack.callback(_remove_if_empty, log)
    settings = {"adapt": given["adapt"], **({"truth": vehicle_document(truth)} if truth else {})}
    stop = stack.enter_context(stopped_by_signals())

    if link is None:
        assert truth is not None
        vehicle: Any = SimulatedVehicle.of(truth, given["seed"])
        flight = FlightOptions(given["duration"] or _SIMULATED_DURATION, given["speed"], log, settings)
    else:
        from hilkit.mavlink.connect import open_vehicle

        vehicle = open_vehicle(
            link,
            policies=[setup.policy, setup.fallback],
            model=model,
            truth=truth or TEMPEST,
            seed=given["seed"],
            speed=given["speed"],
            duration=given["duration"],
            tlog=unused_path(log.with_suffix(".tlog")),
            say=output.note,
            stop=stop.is_set,
        )
        speed = math.inf if vehicle.lockstep and given["speed"] == math.inf else None
        flight = FlightOptions(given["duration"] or math.inf, speed, log, settings | vehicle.settings)

    gc.freeze()  # the libraries' objects would otherwise be searched in mid-tick
    view = stack.enter_context(closing(FlightView(sys.stderr if as_json else sys.stdout)))
    return fly(vehicle, setup, flight, view, stop)


def _remove_if_empty(path: Path) -> None:
    if path.is_file() and not path.stat().st_size:
        path.unlink()


def _summary_text(summary: "FlightSummary", seed: int) -> str:
    (u, v), (u_sd, v_sd) = summary.wind.wind, summary.wind.deviation
    cost = -summary.total_return / max(summary.steps, 1)
    times = summary.interventions
    swaps = ", ".join(f"{swap.policy} at {swap.time:.1f} s" for swap in summary.swaps)
    rows = {
        "Flight": f"{summary.ending.reason} after {summary.steps / 10:g} s in control (seed {seed})",
        "Return": f"{summary.total_return:.1f}, a cost of {cost:.4f} a step",
        "Wind": f"{u:.2f} +-{2 * u_sd:.2f}, {v:.2f} +-{2 * v_sd:.2f} m/s (95%)",
        "Policy": summary.policy + (f"; swaps: {swaps}" if swaps else ""),
        "Guard": {0: "never stepped in", 1: "stepped in once"}.get(times, f"stepped in {times} times"),
        "Ticks": f"99% within {summary.tick_ms_p99:.2f} ms; {summary.missed_deadlines} deadlines missed",
        "Log": str(summary.log) + (f", with policies and models in {summary.files}" if summary.files else ""),
        "Trouble": "; ".join(summary.problems),
    }
    return "\n".join(f"{name:8}{text}" for name, text in rows.items() if text)


def _summary_keys(summary: "FlightSummary", seed: int) -> dict[str, Any]:
    return {
        "return": summary.total_return,
        "steps": summary.steps,
        "crashed": summary.ending.crashed,
        "ending": summary.ending.reason,
        "log": summary.log,
        "files": summary.files,
        "wind_estimate": summary.wind.wind,
        "wind_deviation": summary.wind.deviation,
        "policy": summary.policy,
        "swaps": [asdict(swap) for swap in summary.swaps],
        "interventions": summary.interventions,
        "tick_ms_p99": summary.tick_ms_p99,
        "missed_deadlines": summary.missed_deadlines,
        "problems": summary.problems,
        "seed": seed,
    }
