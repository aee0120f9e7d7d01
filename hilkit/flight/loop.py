"""The one flight loop. Each tick: observe, ask the policy, ask the guard, act, log."""

import math
import threading
from collections.abc import Callable
from dataclasses import replace
from typing import cast

import numpy as np

from hilkit.flight.clock import Clock
from hilkit.flight.crew import FlightCrew
from hilkit.flight.pilot import Pilot, Setup
from hilkit.flight.seats import OnnxSeat
from hilkit.flight.tick import choose, learn
from hilkit.flight.vehicle import Ending, Reading, Vehicle
from hilkit.identify.wind import WindEstimate
from hilkit.logs.writer import TickRecord
from hilkit.state import CRASH_STEP_COST, EPISODE_STEPS, PERIOD, Array

_ESTIMATE_TICKS = 10  # between estimates in the log
_UNKNOWN, _NOTHING = np.full(4, math.nan), np.zeros(4)


def load_kernels(setup: Setup) -> None:
    """Run the compiled tick on a spare pilot, so that the first real tick does not wait for it."""
    spare = Pilot(replace(setup, policy=setup.fallback), FlightCrew(simulated_delays=True))
    choose(spare.board, np.zeros(12), np.full((3, 4), math.nan), spare.fallback.state, 0)
    learn(spare.board, np.zeros(12), np.zeros(4), True)


class FlightLoop:
    """`speed` is None where the vehicle's own clock sets the pace."""

    def __init__(self, vehicle: Vehicle, pilot: Pilot, crew: FlightCrew, speed: float | None) -> None:
        self.vehicle, self.pilot, self.crew = vehicle, pilot, crew
        self.clock = Clock(speed or math.inf)
        self.record: TickRecord | None = None  # the latest
        self.total = 0.0  # the return so far
        self.ticks = 0
        self._heading = 0.0
        self._allowed = math.inf if speed == math.inf else PERIOD / (speed or 1)
        self._actions = np.full((3, 4), math.nan)
        self._last_action = pilot.now["sent"][:4]
        self._command, self._excitation = pilot.now["command"], pilot.now["excitation"]
        load_kernels(pilot.setup)

    @property
    def wind(self) -> WindEstimate:
        """From the north and the east, whatever the heading of the target."""
        estimate, cosine, sine = self.pilot.wind.estimate, math.cos(self._heading), math.sin(self._heading)
        (u, v), (u_sd, v_sd) = estimate.wind, estimate.deviation
        deviation = math.hypot(cosine * u_sd, sine * v_sd), math.hypot(sine * u_sd, cosine * v_sd)
        return replace(estimate, wind=(cosine * u - sine * v, sine * u + cosine * v), deviation=deviation)

    def run(self, steps: float, stop: threading.Event, between: Callable[["FlightLoop"], None]) -> Ending:
        """Fly until `steps` have been flown in control. `between` is called after every tick."""
        try:
            ending = self._fly(steps, stop, between)
        except KeyboardInterrupt:
            ending = Ending("interrupted")
        finally:
            problem = self.vehicle.close()
            self.pilot.stand_down()
        if problem:
            ending = replace(ending, reason=f"{ending.reason}, but {problem}", failed=True)
        if ending.crashed:
            horizon = max(steps, EPISODE_STEPS) if steps < math.inf else EPISODE_STEPS
            self.total -= CRASH_STEP_COST * max(horizon - self.pilot.step, 0)
        if self.ticks % _ESTIMATE_TICKS:
            self._log_estimates()
        return ending

    def _fly(self, steps: float, stop: threading.Event, between: Callable[["FlightLoop"], None]) -> Ending:
        while True:
            self.clock.wait(stop.is_set)
            self.vehicle.wait()
            lateness = self.clock.begin()
            reading = self.vehicle.observe()
            if isinstance(reading, Ending):
                return reading
            state = reading.observation if reading.truth is None else reading.truth
            reward = -float(state @ state)
            if reading.in_control and self.record is not None and self.record.in_control:
                self.total += reward
            if self.pilot.step >= steps:
                return Ending("finished")
            if stop.is_set():
                return Ending("interrupted")
            self._tick(reading, reward, lateness)
            self.clock.end()
            self._after_tick(reading)
            between(self)
            self.clock.judge(self._allowed)

    def _tick(self, reading: Reading, reward: float, lateness: float) -> None:
        pilot, before = self.pilot, self.record
        observation = np.array(reading.observation, float)
        self.crew.time = reading.time
        if reading.heading != self._heading:
            self._heading, degrees = reading.heading, math.degrees(reading.heading) % 360
            self.crew.event("target", f"the target's heading is {degrees:.0f} deg", heading=reading.heading)
        was_in_control = before is not None and before.in_control
        if before is None:
            # Only the simulator starts in control, at time zero, with hover trim in transit.
            joined = reading.in_control and reading.time == 0
        else:  # the target moves at a hand-over
            joined = (
                abs(reading.time - before.time - PERIOD) < PERIOD / 2 and was_in_control == reading.in_control
            )
        if not joined:
            pilot.wind.gap()
            pilot.estimator.gap()

        sent, proposed, excitation = _UNKNOWN, _UNKNOWN, _NOTHING
        if reading.in_control:
            if not was_in_control:
                pilot.take_over()
            sent = self._decide(observation)
            self.vehicle.act(sent)
            proposed, excitation = self._actions[0].copy(), self._excitation.copy()
        elif was_in_control:
            pilot.stand_down()
        if reading.action is not None:
            sent = np.array(reading.action, float)
        learn(pilot.board, observation, sent, reading.in_control)

        self.record = TickRecord(
            reading.time,
            observation,
            proposed,
            sent,
            excitation,
            reward,
            reading.in_control,
            reading.truth,
            self.clock.elapsed(),
            lateness,
            cast(OnnxSeat, pilot.active).index,
            int(pilot.now["reason"]) if reading.in_control else 0,
        )
        if self.crew.log:
            self.crew.log.tick(self.record)

    def _decide(self, observation: Array) -> Array:
        pilot, (active, standby, fallback) = self.pilot, self._actions
        cast(OnnxSeat, pilot.fallback).act(observation, self._last_action, fallback)
        fault = cast(OnnxSeat, pilot.active).act(observation, self._last_action, active)
        if pilot.standby is not None:
            cast(OnnxSeat, pilot.standby).act(observation, self._last_action, standby)
        choose(pilot.board, observation, self._actions, pilot.fallback.state, int(fault))
        return self._command.copy()

    def _after_tick(self, reading: Reading) -> None:
        """The bounded work that can wait until the command is out."""
        for text in reading.events:
            self.crew.event("link", text)
        try:
            self.pilot.review()
        except Exception as error:  # a fault in a strategy ends the learning, not the flight
            self.pilot.stand_down()
            self.pilot.excite(0.0)
            self.crew.event("learner", f"adaptation has stopped: {error!r}")
        self.ticks += 1
        if self.ticks % _ESTIMATE_TICKS == 0:
            self._log_estimates()
            self.crew.report_problems()

    def _log_estimates(self) -> None:
        if self.crew.log:
            self.crew.log.estimate(self.crew.time, "wind", self.pilot.wind.values())
            self.crew.log.estimate(self.crew.time, "model", self.pilot.estimator.values())
