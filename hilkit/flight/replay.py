"""Runs a flight log through the flight loop again, with the flight's own policies or with another."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.loop import FlightLoop
from hilkit.flight.pilot import Pilot, Setup
from hilkit.flight.replayed import ReplayedVehicle, Ticks, flown_ticks, table_ticks
from hilkit.flight.session import FlightOptions, FlightSummary, fly
from hilkit.logs.flown import Event, Flown, columns, from_north
from hilkit.logs.read import Log
from hilkit.logs.table import HELICOPTER, UNKNOWN, FlightTable
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.sim.vehicle_file import vehicle_from
from hilkit.state import ACTIONS, OBSERVATIONS, PERIOD, Array

# Another processor or onnxruntime may round differently; the same machine gives the same bits.
TOLERANCE = 1e-5
_WIND_TICKS = 10
_WIND = np.dtype([(name, float) for name in ("time", "u", "v", "u_sd", "v_sd", "valid")])
_NEEDED = (*OBSERVATIONS[:3], *OBSERVATIONS[6:])


@dataclass(frozen=True)
class Replay:
    summary: FlightSummary  # of the loop
    ticks: Ticks  # what it was to be fed
    steps: int  # how many of them it was
    proposed: Array  # [ticks, 4] by the policy; NaN where it was not asked
    commands: Array  # [ticks, 4] after the excitation and the guard
    wind: Array  # time, u, v, u_sd, v_sd, valid: each second, and at the end
    # The largest difference from a hilkit log in its actions, wind and model, where they can be compared.
    differences: Mapping[str, float]
    notes: tuple[str, ...]

    @property
    def reproduced(self) -> bool | None:
        return all(size <= TOLERANCE for size in self.differences.values()) if self.differences else None

    def proposed_at(self, table: FlightTable) -> Array:
        """The policy's action [rows, 4] in force at each row of the table."""
        tick = np.searchsorted(self.ticks.time, table.time + 1e-7, side="right") - 1
        fresh = (tick >= 0) & (table.time - self.ticks.time[tick] < 0.999 * PERIOD)
        return np.where(fresh[:, None], self.proposed[tick], np.nan)


def obstacle(log: Log) -> str | None:
    """Why a log cannot go through the flight loop, or None."""
    table = log.table
    if log.flown:
        return None if len(log.flown.ticks) else "it holds no tick"
    if table.vehicle not in (HELICOPTER, UNKNOWN) or any(check.status == "failed" for check in table.checks):
        return table.refusal
    if lacking := [name for name in table.missing if name in _NEEDED]:
        return f"it has no {', '.join(lacking)}"
    if table.vehicle == UNKNOWN and table.obstacles:
        return table.refusal
    return None if table.airborne_seconds >= 1 else "the vehicle is not airborne for a second"


def replay(
    log: Log,
    policy: Policy | None = None,
    vehicle: VehicleModel | None = None,
    speed: float = math.inf,
    progress: Callable[[float], None] = lambda share: None,
) -> Replay:
    """The estimators always see the logged commands, so `policy` changes only what is proposed.

    `vehicle` is what the estimators and the guard start from, in place of the log's own or the Tempest.
    """
    if reason := obstacle(log):
        raise InputError(f"cannot replay {log.path}: {reason}")
    flown, notes = log.flown, []
    ticks = flown_ticks(flown) if flown else table_ticks(log.table)
    setup = _logged_setup(flown) if flown else None
    has_commands = not np.isnan(ticks.actions).all()
    is_own = setup is not None and policy is None
    compared = (["actions"] if is_own else []) + (["wind", "model"] if setup and vehicle is None else [])
    if setup is None:
        fallback = load_policy("robust")
        setup, ticks = Setup(fallback, fallback), replace(ticks, in_control=np.zeros(len(ticks.time), bool))
        notes += ["the log's settings or policies are damaged, so only its estimates are made again"] * bool(
            flown
        )
        if vehicle is None and has_commands:
            notes.append(f"the wind is felt through drag, which is taken to be that of the {TEMPEST.name}")
    if policy is not None:
        setup = replace(setup, policy=policy, excitation_size=0.0)
        if not ticks.in_control.any():
            ticks = replace(ticks, in_control=np.ones(len(ticks.time), bool))
            compared = []
    if "x" in log.table.missing and policy is not None:
        notes.append("the log has no position, so the policy is told that it is on target")
    if ticks.heading:
        degrees = math.degrees(ticks.heading) % 360
        notes.append(f"the target's heading is taken to be the flight's usual one, {degrees:.0f} deg")

    replayed = ReplayedVehicle(ticks)
    watcher = _Watcher(replayed, flown, is_own, progress)
    setup = replace(setup, prior=vehicle or setup.prior)
    summary = fly(replayed, setup, FlightOptions(math.inf, speed), watcher)
    done = replayed.served
    if flown and is_own:
        mine = ticks.in_control[:done]
        pairs = (
            (replayed.commands, ticks.actions),
            (watcher.proposed, columns(flown.ticks, ACTIONS, "proposed")),
        )
        watcher.differences["actions"] = max(
            _distance(ours[:done][mine], its[:done][mine]) for ours, its in pairs
        )
    wind = np.array(watcher.winds, _WIND)
    wind = from_north(wind, flown.heading_at(wind["time"]) if flown else ticks.heading)
    if not has_commands:
        wind = wind[:0]
        notes.append("the log has no commands, so it gives no wind")
    differences = {name: watcher.differences[name] for name in compared if name in watcher.differences}
    return Replay(summary, ticks, done, watcher.proposed, replayed.commands, wind, differences, tuple(notes))


def _logged_policy(flown: Flown, index: float) -> Policy:
    name, onnx = flown.policies[int(index)]
    return Policy.from_bytes(onnx, name)


def _logged_setup(flown: Flown) -> Setup | None:
    """The flight's setup without its strategy, or None if the log has lost part of it."""
    settings = flown.settings
    try:
        fallback, first = (
            _logged_policy(flown, 0),
            _logged_policy(flown, 1),
        )  # in the order that seats are taken
        return Setup(
            first,
            fallback,
            prior=vehicle_from(settings["prior"]),
            excitation=str(settings["excitation"]),
            excitation_size=float(settings["excitation_size"]),
            fence=float(settings["fence"]),
            seed=abs(int(settings["seed"])),
        )
    except (KeyError, TypeError, ValueError, OverflowError):
        return None


def _distance(ours: Array, theirs: Array) -> float:
    """The largest difference, relative where a number is larger than one."""
    same = (ours == theirs) | (np.isnan(ours) & np.isnan(theirs))
    apart = np.abs(ours[~same] - theirs[~same]) / np.maximum(np.abs(theirs[~same]), 1)
    return float(np.nan_to_num(apart, nan=math.inf, posinf=math.inf).max(initial=0))


class _Watcher:
    """Between ticks: keeps what the loop found, and gives the orders that the flight's strategy gave.

    The learning itself is not run again, since in real time its results arrive when they are ready.
    """

    def __init__(
        self, vehicle: ReplayedVehicle, flown: Flown | None, is_own: bool, progress: Callable[[float], None]
    ) -> None:
        self._vehicle, self._flown, self._progress = vehicle, flown, progress
        self._orders = deque(flown.events if flown and is_own else ())
        self._logged = {
            kind: dict(zip(rows["time"].tolist(), range(len(rows)), strict=True))
            for kind, rows in (flown.estimates.items() if flown else ())
        }
        self.proposed = np.full((len(vehicle.ticks.time), 4), np.nan)
        self.winds: list[tuple[float, ...]] = []
        self.differences: dict[str, float] = {}

    def __call__(self, loop: FlightLoop) -> None:
        pilot, done, times = loop.pilot, self._vehicle.served, self._vehicle.ticks.time
        now, following = float(times[done - 1]), times[done] if done < len(times) else math.inf
        if loop.record:
            self.proposed[done - 1] = loop.record.proposed
        if done % _WIND_TICKS == 0 or done == len(times):
            values = pilot.wind.values() | {"time": now}
            self.winds.append(tuple(values[name] for name in _WIND.names or ()))
            self._progress(done / len(times))
            self._compare("wind", now, pilot.wind.values)
            self._compare("model", now, pilot.estimator.values)
        while self._flown and self._orders and self._orders[0].time < following:
            _obey(pilot, self._orders.popleft(), self._flown)

    def _compare(self, kind: str, time: float, estimate: Callable[[], Mapping[str, float]]) -> None:
        if self._flown and (row := self._logged[kind].get(time)) is not None:
            logged, values = self._flown.estimates[kind][row], estimate()
            ours = np.array([values.get(name, math.nan) for name in logged.dtype.names[1:]])
            self.differences[kind] = max(
                self.differences.get(kind, 0.0), _distance(ours, np.array(logged.tolist()[1:]))
            )


def _obey(pilot: Pilot, event: Event, flown: Flown) -> None:
    numbers = event.numbers
    if event.kind == "excitation":
        pilot.excite(np.array([numbers.get(f"size_{index}", 0.0) for index in range(len(ACTIONS))]))
    elif event.kind == "shadow" and numbers.get("policy") in flown.policies:
        policy = _logged_policy(flown, numbers["policy"])
        pilot.shadow(policy, policy.name, carry=bool(numbers.get("carry")))
    elif "fade" in numbers and pilot.standby is not None:
        pilot.swap(event.kind, event.text, fade=max(int(numbers["fade"]), 0))
