"""Mass trials: the flight loop's pilot, guard, estimators and strategies, with its ticks in compiled code."""

from collections.abc import Callable
from concurrent.futures import Future
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from hilkit.flight.guard import Reason
from hilkit.flight.learner import run_here
from hilkit.flight.pilot import Pilot, Seat, Setup
from hilkit.flight.tick import Board, choose, learn
from hilkit.kernel.jit import compiled, inline
from hilkit.kernel.lanes import align_stack, like, load
from hilkit.policy.forward import carry_state, run_nodes, value_blocks
from hilkit.policy.network import FIRST_INPUT, Network, Topology
from hilkit.policy.policy import Policy
from hilkit.sim import rows
from hilkit.sim.fleet import Fleet
from hilkit.sim.rollout import on_threads
from hilkit.sim.step import gust_draws, step, traits_of
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import EPISODE_STEPS, Array

Result = TypeVar("Result")


class _Running(NamedTuple):
    topology: Topology
    weights: Array
    values: Array  # [slots]


class KernelSeat:
    def __init__(self, policy: Policy | Network, name: str) -> None:
        self.policy, self.name = policy, name
        self.network = policy.network if isinstance(policy, Policy) else policy
        topology = self.network.topology
        self.running = _Running(topology, self.network.weights, value_blocks(topology, 1)[0, :, 0].copy())

    @property
    def state(self) -> Array:
        return self.running.values[self.network.topology.first_state : self.network.topology.first_node]


@dataclass
class TrialCrew:
    """Does jobs on the spot, and keeps events as (step, kind, text)."""

    simulated_delays: bool = True
    events: list[tuple[int, str, str]] = field(default_factory=list)

    def seat(self, policy: Policy | Network, name: str) -> Seat:
        return KernelSeat(policy, name)

    def prepare(self, policy: Policy) -> Future[Seat]:
        return run_here(self.seat, policy, policy.name)

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]:
        return run_here(job, *arguments)

    def event(self, kind: str, text: str, **numbers: float) -> None:
        self.events.append((int(numbers["step"]), kind, text))

    def took_seat(self, kind: str, seat: Seat, text: str, **numbers: float) -> None:
        self.event(kind, text, **numbers)

    def keep_model(self, model: VehicleModel) -> None:
        """Trials keep no files."""


@inline
def _answer(policy: _Running, observation: Array, last_action: Array, action: Array) -> None:
    topology, values = policy.topology, policy.values
    for index in range(12):
        values[FIRST_INPUT + index] = observation[index]
    for index in range(4):
        values[FIRST_INPUT + 12 + index] = last_action[index]
    run_nodes(topology, policy.weights, values)
    broken = False
    for index in range(4):
        output = values[topology.outputs[index]]
        action[index] = output if np.isnan(output) else min(max(output, -1.0), 1.0)
        broken |= np.isnan(output)
    carry_state(topology, values)
    if broken:
        values[FIRST_INPUT:] = 0


@compiled
def _fly_stretch(
    block: Array,
    board: Board,
    seats: tuple[_Running, ...],
    shadowing: bool,
    hang: int,
    end: int,
    costs: Array,
) -> None:
    """Tick until step `end`, a crash or an intervention. `seats` are the active, standby and fallback."""
    align_stack()
    now, traits, lanes = board.registers[0], traits_of(block), load(block, rows.STEPS)
    observation, actions, command = np.empty(12), np.full((3, 4), np.nan), np.empty(4)
    first_state = FIRST_INPUT + seats[2].topology.inputs
    fallback_state = seats[2].values[first_state : first_state + len(seats[2].topology.next_state)]
    interventions = now.interventions
    while now.step < end and not block[rows.CRASHED, 0] and now.interventions == interventions:
        for index in range(12):
            observation[index] = block[rows.OBSERVATION + index, 0]
        for seat in range(3):
            if seat != 1 or shadowing:
                _answer(seats[seat], observation, now.sent[:], actions[seat])
        choose(board, observation, actions, fallback_state, Reason.LATE.value if now.step >= hang else 0)
        for index in range(4):
            command[index] = now.command[index]
        action = (
            like(command[0], lanes),
            like(command[1], lanes),
            like(command[2], lanes),
            like(command[3], lanes),
        )
        step(block, traits, action, gust_draws(block))
        costs[now.step] = -block[rows.REWARD, 0]
        learn(board, observation, command, True)


class Trial:
    """One flight of one row of an episode table, which can be flown in parts.

    From step `hang` on, the active policy's answers count as late.
    """

    def __init__(
        self, episode: Array, setup: Setup, steps: int = EPISODE_STEPS, hang: int | None = None
    ) -> None:
        self.fleet = Fleet(episode, np.float64, max(steps, EPISODE_STEPS))
        self.crew = TrialCrew()
        self.pilot = Pilot(setup, self.crew)
        self.costs = np.zeros(steps)  # of each step, on the true state
        self._hang = steps if hang is None else hang
        self.pilot.take_over()

    @property
    def crashed(self) -> bool:
        return bool(self.fleet.blocks[0, rows.CRASHED, 0])

    @property
    def network(self) -> Network:
        """The policy that is flying."""
        return cast(KernelSeat, self.pilot.active).network

    def fly(self, until: int | None = None) -> None:
        """Fly up to a step, or to the end. `fleet.set` can change the vehicle between calls."""
        pilot, end = self.pilot, min(len(self.costs), len(self.costs) if until is None else until)
        while pilot.step < end and not self.crashed:
            seats = (pilot.active, pilot.standby or pilot.active, pilot.fallback)
            running = tuple(cast(KernelSeat, seat).running for seat in seats)
            shadowing, stop = pilot.standby is not None, min(end, pilot.wake)
            _fly_stretch(self.fleet.blocks[0], pilot.board, running, shadowing, self._hang, stop, self.costs)
            pilot.review()
        if self.crashed or pilot.step == len(self.costs):
            pilot.stand_down()


class TrialResult(NamedTuple):
    costs: Array  # [steps]
    crashed: bool
    interventions: int
    events: list[tuple[int, str, str]]
    network: Network  # the last to fly


def run_trials(
    episodes: Array, setup: Setup, steps: int = EPISODE_STEPS, threads: int | None = None
) -> list[TrialResult]:
    """Fly each row of an episode table. Row i gets the seed `setup.seed + i`."""

    def run(index: int) -> TrialResult:
        trial = Trial(episodes[index : index + 1], replace(setup, seed=setup.seed + index), steps)
        trial.fly()
        return TrialResult(
            trial.costs, trial.crashed, trial.pilot.interventions, trial.crew.events, trial.network
        )

    return on_threads(run, range(len(episodes)), threads)
