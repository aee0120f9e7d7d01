"""The on-board side: policies, guard, estimators and a strategy. It sees only observations and commands.

A strategy is a generator function of the pilot. It gives orders between ticks, and `yield n` lets n ticks
pass, or fewer if the guard steps in. The flight loop and mass trials drive the same pilot.
"""

import math
from collections.abc import Callable, Generator
from concurrent.futures import Future
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias, TypeVar

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.guard import DEFAULT_FENCE, EXPLANATIONS, Reason, make_guard, refresh
from hilkit.flight.tick import MEMORY_STEPS, REGISTERS, Board
from hilkit.identify.excitation import MAX_SIZE, make_excitation
from hilkit.identify.online import ModelEstimator
from hilkit.identify.wind import WindEstimator
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.sim.rows import REMEMBERED_ACTIONS
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.state import HOVER_ACTION, PERIOD, Array, reward

Result = TypeVar("Result")
Steps: TypeAlias = Generator[int, None, Result]
Strategy: TypeAlias = Callable[["Pilot"], Steps[None]]

FADE_STEPS = 5
NEVER = 1 << 62


class Seat(Protocol):
    """A policy that is running, with its state."""

    name: str
    policy: Policy | Network

    @property
    def state(self) -> Array:
        """[states], which may be written in place."""


class Crew(Protocol):
    """What differs between a real flight and a mass trial."""

    simulated_delays: bool  # a job lands after its stated delay, however long it really takes

    def seat(self, policy: Policy | Network, name: str) -> Seat: ...

    def prepare(self, policy: Policy) -> Future[Seat]:
        """As `seat`, away from the loop, since a large file takes a while to load and warm."""

    def submit(self, job: Callable[..., Result], *arguments: Any) -> Future[Result]: ...

    def event(self, kind: str, text: str, **numbers: float) -> None: ...

    def took_seat(self, kind: str, seat: Seat, text: str, **numbers: float) -> None:
        """A policy went into shadow, or took over."""

    def keep_model(self, model: VehicleModel) -> None: ...


@dataclass(frozen=True)
class Setup:
    """What the on-board side is given before it flies."""

    policy: Policy
    fallback: Policy
    strategy: Strategy | None = None
    prior: VehicleModel = TEMPEST  # where the fits start from
    excitation: str = "noise"
    excitation_size: float = 0.0  # at all times; a strategy may add more for a while
    fence: float = DEFAULT_FENCE
    seed: int = 0


@dataclass(frozen=True)
class Stretch:
    """Some ticks of flight."""

    observations: Array  # [ticks, 12]
    actions: Array  # [ticks, 4], as sent
    guarded: bool  # whether the fallback flew any of them

    @property
    def costs(self) -> Array:
        return -reward(self.observations)


@dataclass
class TrackRecord:
    """What supervision remembers, also across hand-overs."""

    yardstick: float = math.inf  # how unsteadily the first policy hovers
    strikes: int = 0  # mishaps of learned policies


class Pilot:
    def __init__(self, setup: Setup, crew: Crew) -> None:
        make_excitation(setup.excitation, setup.excitation_size)  # refuses a size that is too large
        self.setup, self.crew = setup, crew
        self.random = np.random.default_rng([setup.seed, 1])
        self.wind, self.estimator = WindEstimator(setup.prior), ModelEstimator(setup.prior)
        signal = make_excitation(setup.excitation, MAX_SIZE, setup.seed).signal / MAX_SIZE
        guard = make_guard(setup.fallback.network, setup.fence)
        registers, memory = np.zeros(1, REGISTERS), np.zeros((MEMORY_STEPS, 17))
        self.board = Board(registers, guard, self.wind.state, self.estimator.state, signal, memory)
        self.now = registers[0]
        refresh(guard, self.estimator.state)

        self.fallback = crew.seat(setup.fallback, setup.fallback.name)
        self.active = self._first = crew.seat(setup.policy, setup.policy.name)
        self.standby: Seat | None = None
        self.swaps = 0  # of every kind
        self.record = TrackRecord()
        self.status = ""  # a line for the live view, on what the strategy is doing
        self.wake = NEVER  # the step at which the strategy goes on
        self._plan: Steps[None] | None = None
        self._interventions = self._changes = 0

    # What drives the pilot calls these.

    def take_over(self) -> None:
        """Start afresh on the first policy, as at each hand-over. The fits carry on."""
        self.stand_down()
        if self.active is not self._first:
            self.event("link", f"{self._first.name} flies again, as after every hand-over")
        self.active, self.standby = self._first, None
        self.active.state[:] = self.fallback.state[:] = 0
        self.now["sent"] = HOVER_ACTION * REMEMBERED_ACTIONS
        self.now["fade"] = self.now["hold_until"] = self.now["hold_steps"] = 0
        self.now["excite"] = self.setup.excitation_size
        if self.setup.strategy is not None:
            self._plan, self.wake = self.setup.strategy(self), self.step + 1

    def stand_down(self) -> None:
        """End the strategy, which lets its `finally` clauses run."""
        plan, self._plan, self.wake, self.status = self._plan, None, NEVER, ""
        if plan is not None:
            plan.close()

    def review(self) -> None:
        """Between two ticks: report what the last one found, and let the strategy go on if it is due."""
        if self.estimator.changes > self._changes:
            self._changes = self.estimator.changes
            self.event("change", "the wind or the vehicle has changed")
        intervened = self.now["interventions"] > self._interventions
        if intervened:
            self._interventions, cause = int(self.now["interventions"]), Reason(self.now["cause"])
            seconds = self.now["hold_steps"] * PERIOD
            text = f"{self.fallback.name} flies for {seconds:g} s in place of {self.active.name}"
            self.event("guard", f"{EXPLANATIONS[cause]}; {text}", reason=int(cause))
        if self._plan is not None and (intervened or self.step >= self.wake):
            ticks = next(self._plan, None)
            if ticks is None:
                self._plan, self.wake = None, NEVER
            else:
                self.wake = self.step + max(ticks, 1)

    # Strategies call these.

    @property
    def step(self) -> int:
        """Ticks flown in control."""
        return int(self.now["step"])

    @property
    def interventions(self) -> int:
        return int(self.now["interventions"])

    @property
    def recovering(self) -> bool:
        """Whether the fallback will fly the next tick."""
        return bool(self.step < self.now["hold_until"])

    def event(self, kind: str, text: str, **numbers: float) -> None:
        self.crew.event(kind, text, step=self.step, **numbers)

    def excite(self, sizes: Array | float) -> None:
        """Set the excitation of each action, though never below what the user asked for."""
        sizes = np.clip(np.broadcast_to(sizes, 4), self.setup.excitation_size, MAX_SIZE)
        if (sizes != self.now["excite"]).any():
            self.now["excite"] = sizes
            text = ", ".join(f"{size:.3g}" for size in sizes) if sizes.any() else "off"
            self.event(
                "excitation", text, **{f"size_{index}": size for index, size in enumerate(sizes.tolist())}
            )

    def shadow(self, policy: Policy | Network, name: str, carry: bool = False) -> None:
        """Run a policy beside the active one, from zero state, or with `carry` from the active one's as far
        as both have states. It replaces the standby."""
        self._seat_standby(self.crew.seat(policy, name), carry)

    def load_into_shadow(self, policy: Policy) -> Steps[None]:
        """As `shadow`, for a file of any size."""
        loading = self.crew.prepare(policy)
        while not loading.done():
            yield 1
        self._seat_standby(loading.result(), carry=False)

    def _seat_standby(self, seat: Seat, carry: bool) -> None:
        shared = min(len(seat.state), len(self.active.state)) if carry else 0
        seat.state[:shared] = self.active.state[:shared]
        self.standby, self.now["fade"] = seat, 0.0
        self.crew.took_seat("shadow", seat, seat.name, step=self.step, carry=carry)

    def swap(self, kind: str = "swap", text: str = "", fade: int = FADE_STEPS) -> None:
        """Exchange the active policy and the standby, blending their commands over `fade` ticks.

        The kinds `swap` and `rollback` are listed in the summary, and `switch`, for a short trial, is not.
        """
        if self.standby is None:
            raise ValueError("no policy is in shadow")
        self.active, self.standby = self.standby, self.active
        self.swaps += 1
        self.now["fade_rate"] = 1 / (fade + 1)
        self.now["fade"] = 1 - self.now["fade_rate"]
        self.now["hold_steps"] = 0
        self.now["hold_until"] = min(self.now["hold_until"], self.step + 20)
        self.crew.took_seat(kind, self.active, text or self.active.name, step=self.step, fade=fade)

    def dismiss(self) -> Steps[None]:
        """Stop running the standby, once its share of the command has faded."""
        while self.now["fade"] > 0:
            yield 1
        self.standby = None

    def recent(self, ticks: int) -> Stretch:
        """The last ticks in control, as far as memory reaches."""
        first = self.step - min(ticks, self.step, MEMORY_STEPS)
        rows = self.board.memory[np.arange(first, self.step) % MEMORY_STEPS]
        return Stretch(rows[:, :12], rows[:, 12:16], bool(rows[:, 16].any()))

    def watch(self, ticks: int) -> Steps[Stretch]:
        """Let some ticks pass, or fewer if the guard steps in, and return them."""
        start, interventions = self.step, self.interventions
        while self.step < start + ticks and self.interventions == interventions:
            yield start + ticks - self.step
        return self.recent(self.step - start)

    def wait(self, ticks: int) -> Steps[None]:
        """Let some ticks pass, whatever happens."""
        end = self.step + ticks
        while self.step < end:
            yield end - self.step

    def settle(self) -> Steps[None]:
        """Wait until the fallback has handed back."""
        while self.recovering:
            yield int(self.now["hold_until"]) - self.step

    def background(self, seconds: float, job: Callable[..., Result], *arguments: Any) -> Steps[Result | None]:
        """Run a module-level function away from the loop. On a simulated clock it takes `seconds`.

        Returns None, and logs why, if it fails or the learner dies.
        """
        future = self.crew.submit(job, *arguments)
        if self.crew.simulated_delays:
            yield from self.wait(round(seconds / PERIOD))
        while not future.done():
            yield 1
        error = future.exception()
        if error is None:
            return future.result()
        self.event("refused" if isinstance(error, InputError) else "learner", str(error) or repr(error))
        return None
