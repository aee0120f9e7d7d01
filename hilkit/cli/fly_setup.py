"""Turns the options of `hilkit fly` into the simulated truth and, apart from that, the on-board setup."""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import Any

from hilkit.cli import output
from hilkit.errors import InputError
from hilkit.flight.adapt import DEFAULT_IN_SIMULATION, Adaptation
from hilkit.flight.guard import DEFAULT_FENCE
from hilkit.flight.inbox import Inbox, Watching
from hilkit.flight.pilot import Setup
from hilkit.flight.select import load_library
from hilkit.identify.excitation import DEFAULT_SIZE
from hilkit.mavlink.options import LinkOptions
from hilkit.policy.policy import load_policy, shipped_names
from hilkit.sim.conditions import choose_conditions
from hilkit.sim.evaluate import evaluate
from hilkit.sim.vehicle import TEMPEST, VehicleModel

_DEFAULT_POLICY = "robust"
_LINK_FENCE = 5.0  # m
_SIMULATOR_OPTIONS = ("wind", "latency", "wind_step", "wind_wave", "lift_loss")
_STRATEGY_OPTIONS = {
    "one_shot": ("wind", "complete"),
    "select_by": ("select",),
    "trial_seconds": ("select",),
    "population": ("eant",),
}


def _flag(name: str) -> str:
    return f"--{name.replace('_', '-')}"


def simulated_truth(
    link: LinkOptions | None, model: VehicleModel | None, given: dict[str, Any]
) -> VehicleModel | None:
    """What the simulator flies, or None where hilkit is only a companion."""
    if link is not None and not link.hil:
        used = [name for name in _SIMULATOR_OPTIONS if given[name] is not None]
        for name in used + ["conditions"] * (given["conditions"] == "rough"):
            raise InputError(f"{_flag(name)} sets the simulator, so it needs --sim or --hil")
        return None
    truth = choose_conditions(given["conditions"], model or TEMPEST, given["wind"], given["latency"])
    if given["wind_step"]:
        time, u, v = given["wind_step"]
        truth = truth.fixing(wind_step_time=time, wind_u_step=u - truth.wind_u, wind_v_step=v - truth.wind_v)
    if given["wind_wave"]:
        u, v, hertz = given["wind_wave"]
        truth = truth.fixing(
            wind_u_amplitude=u, wind_v_amplitude=v, wind_u_frequency=hertz, wind_v_frequency=hertz
        )
    if given["lift_loss"]:
        truth = truth.fixing(lift_loss_time=given["lift_loss"][0], lift_loss=given["lift_loss"][1])
    return truth


def on_board_setup(
    link: LinkOptions | None, prior: VehicleModel | None, given: dict[str, Any], stack: ExitStack
) -> Setup:
    """Also fills in `given["adapt"]`."""
    named = given["policy"]
    is_library = bool(named) and named not in shipped_names() and Path(named).is_dir()
    usual = DEFAULT_IN_SIMULATION if link is None and named is None else "off"
    adapt = given["adapt"] = given["adapt"] or ("select" if is_library else usual)
    if is_library and adapt != "select":
        raise InputError("--policy DIR needs --adapt select")
    chosen = {name: given[name] for name in _STRATEGY_OPTIONS if given[name]}
    for name in chosen:
        if adapt not in _STRATEGY_OPTIONS[name]:
            raise InputError(f"{_flag(name)} needs --adapt {' or '.join(_STRATEGY_OPTIONS[name])}")

    policy = load_policy(_DEFAULT_POLICY if named is None or is_library else named)
    if adapt == "eant":
        _ = policy.network  # refuses, before the flight, a graph that no correction can be joined to
    library = load_library(Path(named)) if is_library else ()
    strategy = Adaptation(adapt, on_link=link is not None, library=library, **chosen).strategy()
    if given["watch"]:
        strategy = Watching(stack.enter_context(closing(Inbox(given["watch"]))), strategy)
    size = DEFAULT_SIZE * bool(given["excite"]) if given["excite_size"] is None else given["excite_size"]
    return Setup(
        policy=policy,
        fallback=load_policy(given["fallback"] or _DEFAULT_POLICY),
        strategy=strategy,
        prior=prior or TEMPEST,
        excitation=given["excite"] or "noise",
        excitation_size=size,
        fence=given["fence"] or (DEFAULT_FENCE if link is None else _LINK_FENCE),
        seed=given["seed"],
    )


def check_fallback(setup: Setup, truth: VehicleModel, given: dict[str, Any]) -> None:
    """Refuse a named fallback that crashes on the simulated vehicle: the guard would hand it a safe flight.

    The default is only remarked on, since flying it to its limits is a use of the simulator.
    """
    if not (given["fallback"] or given["vehicle"] or given["latency"]):
        return
    if evaluate(setup.fallback.network, truth, 32, steps=600, threads=1).crashes:
        trouble = f"the fallback {setup.fallback.name} crashes on this simulated vehicle"
        if given["fallback"]:
            raise InputError(trouble)
        output.note(f"The guard cannot keep this flight safe: {trouble}. Name another with --fallback.")
