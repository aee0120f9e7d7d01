"""A vehicle on a MAVLink link, as the flight loop sees it."""

import contextlib
import math
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from hilkit.errors import RunError
from hilkit.flight.vehicle import Ending, Reading
from hilkit.mavlink.control import beyond_limits
from hilkit.mavlink.discovery import Stopped
from hilkit.mavlink.handover import Authority
from hilkit.mavlink.motion import Motion
from hilkit.mavlink.serve import HINT_AFTER
from hilkit.mavlink.servos import Servos
from hilkit.state import PERIOD, Array

HUNG_AFTER = 0.35  # s without a command from the loop
KEEPER_PERIOD = 0.02  # s
_AWAY = 0.003  # s for which the loop may leave the link unread before the keeper reads it


class Companion:
    """Ticks as the vehicle's states arrive, and holds the position and heading at which it took over.

    A keeper thread serves the link while the loop is away, and releases control if the loop stays away.
    """

    def __init__(
        self,
        authority: Authority,
        close: Callable[[], None],
        log_for: float | None = None,
        keeper_period: float | None = KEEPER_PERIOD,
    ) -> None:
        """`log_for` ends a flight that can never be handed over, after so many seconds."""
        self._authority, self._remote, self._steering = authority, authority.remote, authority.steering
        self._close, self._log_for = close, log_for
        self.flying = False
        self._released = False  # since the last reading
        self._heading = 0.0  # rad: of the target, and so of the observations' frame
        self._target: Array | None = None
        self._true_target: tuple[Array, float] | None = None
        self._events: list[str] = []
        self._ending: Ending | None = None
        self._epoch = self._remote.restarts, self._remote.state.resets
        self._next_stamp, self._stamp, self._time = -math.inf, math.inf, -PERIOD
        self._served_at = self._observed_at = self._commanded_at = self._remote.world.now()
        self._answer: tuple[Array, float] | None = None  # the last command, and the stamp that it answered
        self._repeats = 0
        self._servos = Servos(self._remote)
        self._disk_problem: str | None = None
        self._lock, self._closing = threading.Lock(), threading.Event()
        self._keeper = threading.Thread(target=self._keep, args=(keeper_period,), name="keeper", daemon=True)
        if keeper_period is not None and self._remote.world.real_time:
            self._keeper.start()

    @property
    def lockstep(self) -> bool:
        """Whether the world waits for the loop."""
        return self._remote.lockstep or not self._remote.world.real_time

    @property
    def simulated(self) -> bool:
        return self._authority.simulated

    @property
    def settings(self) -> dict[str, Any]:
        remote = self._remote
        return {
            "link": str(remote.link.transport.address),
            "stack": remote.stack.name if remote.stack.known else "generic",
            "system": remote.system,
            "commands": "passthrough" if self._steering.passthrough else "rates",
            "simulated": self.simulated,
        }

    def wait(self) -> None:
        with self._lock:
            try:
                self._wait()
            except Stopped:
                self._ending = Ending("interrupted")
            except RunError as error:
                self._ending = self._authority.ending(self.flying) or Ending(str(error), failed=True)

    def _wait(self) -> None:
        remote, operator = self._remote, self._remote.operator
        self._serve(block=False)
        if self.simulated and not (self.flying or self._released or self._ending):
            self._authority.prepare()
            self._next_stamp = -math.inf
        started, hinted = remote.world.now(), False
        while self._ending is None and not self._tick_is_due():
            if operator.stop():
                raise Stopped
            waited = remote.world.now() - started
            if waited > operator.patience:
                raise RunError(("lost the link: " if self._time >= 0 else "") + self._explain_wait())
            if waited > HINT_AFTER and not hinted:
                hinted = True
                operator.say(f"Waiting: {self._explain_wait()}")
            self._commanded_at = self._served_at  # a loop that is waiting here has not hung
            self._serve(block=True)

    def _explain_wait(self) -> str:
        return self._remote.explain_missing_state() + (" (control was released)" if self._released else "")

    def _tick_is_due(self) -> bool:
        state = self._remote.state
        early = min(0.5 / (state.slowest.rate or 50.0), PERIOD / 2) - 1e-4  # the nearest state to the tick
        return self._remote.state_is_fresh and state.stamp >= self._next_stamp - early

    def _serve(self, block: bool) -> None:
        self._remote.service(block)
        self._supervise()

    def _supervise(self) -> None:
        remote = self._remote
        self._served_at = remote.world.now()
        epoch = remote.restarts, remote.state.resets
        reason = None
        if epoch[0] != self._epoch[0]:
            reason = "the vehicle restarted or reconnected"
            self._next_stamp, self._stamp = -math.inf, math.inf
        elif epoch[1] != self._epoch[1]:
            reason = "the vehicle's estimator was reset"
        self._epoch = epoch
        self._ending = self._ending or self._authority.ending(self.flying)
        if self.flying and (reason := reason or self._reason_to_release()):
            self._release(reason)
        if self.flying and remote.lockstep and remote.state.repeats != self._repeats:
            self._repeats = remote.state.repeats
            if self._answer is not None and self._answer[1] == remote.state.stamp:  # our answer was lost
                self._steering.send(*self._answer)

    def _reason_to_release(self) -> str | None:
        if not self._remote.state_is_fresh:
            return "the state is stale"
        if not self._remote.lockstep and self._served_at - self._commanded_at > HUNG_AFTER:
            return "the flight loop has hung"
        return self._authority.objection()

    def _release(self, reason: str) -> None:
        self.flying, self._released = False, True
        # Outside the mode a stack ignores setpoints, and a pilot who has taken back wants none.
        if self._steering.in_mode or not self._remote.heartbeat_is_current:
            self._authority.release()
        self._events.append(f"Released control: {reason}.")

    def _keep(self, period: float) -> None:
        while not self._closing.wait(period):
            self.check()

    def check(self) -> None:
        """Serve the link once, if the loop is away."""
        if self._remote.world.now() - self._served_at > _AWAY and self._lock.acquire(blocking=False):
            try:
                self._serve(block=False)
            except Exception as error:  # a keeper that died would leave a hung loop in control
                self._ending = Ending(str(error), failed=True)
                if self.flying:
                    self._release(str(error))
            finally:
                self._lock.release()

    def observe(self) -> Reading | Ending:
        with self._lock:
            if self._ending is None:
                self._remote.read()
                self._supervise()
            if self._ending is None and math.isinf(self._remote.state.stamp):  # it restarted just now
                with contextlib.suppress(Stopped, RunError):
                    self._wait()
            if self._ending is None and math.isinf(self._remote.state.stamp):
                self._ending = Ending(self._remote.explain_missing_state(), failed=True)
            if self._log_for is not None and self._time + PERIOD / 2 >= self._log_for:
                self._ending = self._ending or Ending("the time to log is over")
            return self._ending or self._read()

    def _read(self) -> Reading | Ending:
        remote, truth = self._remote, self._authority.truth()
        motion, stamp = remote.state.motion(), remote.state.stamp
        self._time += stamp - self._stamp if stamp >= self._stamp else PERIOD
        on_schedule = stamp < self._next_stamp + PERIOD / 2
        self._stamp, self._next_stamp = stamp, (self._next_stamp if on_schedule else stamp) + PERIOD
        self._observed_at = self._commanded_at = remote.world.now()
        if self._target is None:
            self._target = motion.position
        # After a release the loop always sees one tick out of control, and so starts its policies afresh.
        if not (self.flying or self._released) and remote.state_is_fresh and self._authority.grants(motion):
            self._take_over(motion, truth)

        observation = motion.observe(self._target, self._heading)
        true_observation, judged = None, (motion.position - self._target, motion.velocity, observation)
        if truth is not None and self._true_target is not None:
            true_observation = truth.observe(*self._true_target)
            judged = truth.position - self._true_target[0], truth.velocity, true_observation
        if self.flying and beyond_limits(*judged):
            if self.simulated:
                self._ending = Ending("the helicopter left the limits of the hover task", crashed=True)
                return self._ending
            self._release("the vehicle is outside the limits of the hover task")
        self._released = False
        time = round(self._time, 6)
        reading = Reading(time, observation, self.flying, None, true_observation, self._news(), self._heading)
        return reading if self.flying else self._servos.complete(reading)

    def _take_over(self, motion: Motion, truth: Motion | None) -> None:
        self.flying, self._answer = True, None
        self._servos.forget()
        self._target, self._heading = motion.position, motion.heading
        self._true_target = None if truth is None else (truth.position, truth.heading)
        remote = self._remote
        link = f"state at {remote.state.slowest.rate:.0f} Hz, latency {1000 * (remote.latency or 0):.0f} ms"
        self._events.append(
            f"Took over at heading {round(math.degrees(self._heading)) % 360}°, sending "
            f"{self.settings['commands']}; {'in lockstep' if remote.lockstep else link}."
        )

    def _news(self) -> tuple[str, ...]:
        remote = self._remote
        events, self._events = self._events + self._authority.news, []
        self._authority.news.clear()
        while remote.warnings:
            events.append(f"The vehicle says: {remote.warnings.popleft()}")
        problem = remote.link.tlog and remote.link.tlog.spool.problem
        if problem and problem != self._disk_problem:
            self._disk_problem = problem
            events.append(problem)
        return tuple(events)

    def act(self, action: Array) -> None:
        with self._lock:
            if not self.flying:
                return
            now = self._remote.world.now()
            if not (np.abs(action) <= 1).all():
                self._release("the command is not a number within ±1")
            elif not self._remote.lockstep and now - self._observed_at > HUNG_AFTER:
                self._release("the flight loop has hung")
            else:
                self._steering.send(action, self._stamp)
                self._authority.each_tick()
                self._steering.trim(float(action[3]))
                self._answer, self._commanded_at = (action.copy(), self._stamp), now
                self._repeats = self._remote.state.repeats

    def close(self) -> str | None:
        self._closing.set()
        if self._keeper.is_alive():
            self._keeper.join()
        with self._lock:
            flying, self.flying = self.flying, False
            try:
                self._authority.finish(flying)
            except RunError as error:
                if self._ending is None or not self._ending.failed:
                    return f"the landing failed: {error}"
            finally:
                self._close()
        return None
