"""Hardware in the loop: proving that a stack flies our physics, then taking off and landing through it."""

import functools
import math
import secrets
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from hilkit.errors import RunError
from hilkit.flight.vehicle import Ending
from hilkit.mavlink import constants as mav
from hilkit.mavlink.airframe import RATES, ROTOR, TURNTABLE
from hilkit.mavlink.control import Holder
from hilkit.mavlink.handover import Authority
from hilkit.mavlink.motion import Motion
from hilkit.mavlink.remote import Remote
from hilkit.mavlink.rules import Parameters
from hilkit.mavlink.serve import PhysicsSide
from hilkit.mavlink.steering import Steering
from hilkit.mavlink.vetting import Clearance
from hilkit.state import PERIOD, Array

HOVER_HEIGHT = 5.0  # m
_CLIMB, _DESCENT = 1.0, 0.6  # m/s
_IDLE = np.array([0.0, 0.0, 0.0, -1.0])
# In s of the vehicle's time.
_ESTIMATOR_PATIENCE, _ARMING_PATIENCE, _FLIGHT_PATIENCE = 120.0, 90.0, 60.0
_SETTLING, _MAX_SETTLING = 4.0, 20.0
# The proof turns the airframe at each of these rates in a secret order; together they turn it back.
_PROOF_RATES = (-0.4, -0.3, -0.2, -0.1, 0.1, 0.2, 0.3, 0.4)  # rad/s
_PROOF_TURN, _PROOF_TOLERANCE = 0.6, 0.04  # s at each rate, and rad/s


class Crew(Authority):
    def __init__(
        self, remote: Remote, steering: Steering, clearance: Clearance, physics: PhysicsSide
    ) -> None:
        super().__init__(remote, steering, clearance)
        self._airframe, self.news = physics.airframe, physics.news
        self.news.clear()
        self._proved_in: int | None = None
        self._took_off = False
        self._ground = 0.0
        self._holder = Holder(steering.response)  # one for the flight, so that it lands trimmed for the wind
        steering.verified = lambda: self._proved_in == remote.restarts

    def _say(self, text: str) -> None:
        self.remote.operator.say(text)

    def prepare(self) -> None:
        if not self._took_off:
            self._airframe.begin_episode(at=math.inf)
            self._wait_for_estimator()
            self._prove()
            self.wait_for_sound_link(self._idle)
            self._arm()
            self._run_up()
            self._say(f"Taking off to {HOVER_HEIGHT:g} m.")
            self._ground, self._took_off = self.remote.state.motion().position[2], True
            self._hover_at(self._ground - HOVER_HEIGHT)
            self._airframe.begin_episode()
        else:
            self._regain()
            self._hover_at(self.remote.state.motion().position[2])
            self.wait_for_sound_link()

    def _wait_for_estimator(self) -> None:
        remote = self.remote
        if not remote.state_is_fresh:
            self._say("Waiting for the position estimate.")
        if not remote.until(lambda: remote.state_is_fresh, _ESTIMATOR_PATIENCE):
            raise RunError(remote.explain_missing_state())

    def _prove(self) -> None:
        """Only a vehicle whose gyros are ours can report turns that nobody else knows of."""
        remote, state, restarts = self.remote, self._airframe.state, self.remote.restarts
        followed = True
        for rate in secrets.SystemRandom().sample(_PROOF_RATES, len(_PROOF_RATES)):
            state[TURNTABLE] = rate
            remote.until(lambda: False, _PROOF_TURN)
            reported = remote.state.attitude.values[2] if remote.state_is_fresh else math.inf
            followed &= abs(reported - state[RATES][2]) < _PROOF_TOLERANCE
        state[TURNTABLE] = 0
        if not followed:
            raise RunError(
                f"the vehicle on {remote.link.transport.address} does not feel the helicopter turn, "
                "so it is not flying this physics and was left alone; does --mavlink lead to another vehicle?"
            )
        self._proved_in = restarts

    def _idle(self) -> None:
        self.steering.hold_switches()
        self.steering.send(_IDLE)

    def _ask(self, request: Callable[[], None], done: Callable[[], bool], patience: float) -> bool:
        """Idle on the ground, and repeat a request each second until it has its effect."""
        for _ in range(math.ceil(patience)):
            request()
            if self.remote.until(done, 1.0, self._idle):
                return True
        return False

    def _refusal(self, what: str) -> RunError:
        reasons = "; ".join(dict.fromkeys(list(self.remote.warnings)[-4:])) or "it gave no reason"
        return RunError(f"{self.remote.stack.name} would not {what}: {reasons}")

    def _arm(self) -> None:
        remote, steering = self.remote, self.steering
        self._say("Verified that it is flying this physics. Arming.")
        steering.hold_switches(interlock=False)
        remote.until(lambda: False, 2.0, self._idle)  # PX4 wants to have heard setpoints for a while

        def request() -> None:
            steering.arm(True) if steering.in_mode else steering.enter_mode()

        if not self._ask(request, lambda: steering.in_mode and remote.armed, _ARMING_PATIENCE):
            raise self._refusal("arm" if steering.in_mode else "change mode")
        remote.warnings.clear()

    def _run_up(self) -> None:
        remote = self.remote
        self._say("Running the rotor up.")
        remote.until(lambda: False, 2.0, self._idle)  # ArduPilot ignores an interlock raised at once
        self.steering.hold_switches(interlock=True)
        remote.until(lambda: False, run_up_time(remote.parameters.values) + 1.5, self._idle)
        if not remote.until(lambda: self._airframe.state[ROTOR] == 1, 5.0, self._idle):
            raise self._refusal("run its rotor")

    def _fly_to(self, depth: float, speed: float, done: Callable[[float, Array], bool], what: str) -> None:
        """Move vertically until `done(seconds since the target stopped moving, observation)`."""
        remote = self.remote
        start = remote.state.motion()
        target, heading, arrived_for, finished = start.position, start.heading, 0.0, False

        def control() -> None:
            nonlocal arrived_for, finished
            self.steering.hold_switches()
            if not remote.state_is_fresh:
                self.steering.level()
                return
            move = min(max(depth - target[2], -speed * PERIOD), speed * PERIOD)
            target[2] += move
            arrived_for = 0.0 if abs(move) > 1e-9 else arrived_for + PERIOD
            motion = remote.state.motion()
            if self._airframe.grounded:  # the skids hold it, so there is no error to work against
                target[:2] = motion.position[:2]
            motion.velocity[2] -= move / PERIOD  # relative to the moving target
            observation = motion.observe(target, heading)
            finished = done(arrived_for, observation)
            action = self._holder.act(observation)
            self.steering.send(action)
            if not self._airframe.grounded:
                self.steering.trim(action[3])

        remote.until(lambda: finished or self._airframe.wrecked, _FLIGHT_PATIENCE, control)
        if self._airframe.wrecked or not finished:
            raise RunError(f"the helicopter could not {what}; check the stack's rate gains and swashplate")

    def _hover_at(self, depth: float) -> None:
        def settled(seconds: float, observation: Array) -> bool:
            speed = np.linalg.norm(observation[:3])
            steady = (seconds > _SETTLING and speed < 0.2) or (seconds > _MAX_SETTLING and speed < 1)
            return bool(steady) and not self._airframe.grounded

        self._fly_to(depth, _CLIMB, settled, "reach a steady hover")

    def _regain(self) -> None:
        """Take the vehicle back from the stack's failsafe."""
        remote, steering = self.remote, self.steering

        def request() -> None:
            steering.hold_switches()
            steering.level()
            steering.enter_mode()

        if not remote.until(lambda: remote.state_is_fresh, remote.operator.patience, steering.hold_switches):
            raise RunError(f"lost the link: {remote.explain_missing_state()}")
        remote.until(lambda: False, 0.3, request)
        if not remote.until(lambda: steering.in_mode, 10.0, request):
            raise self._refusal("return to the mode")

    def each_tick(self) -> None:
        self.steering.hold_switches()
        self.remote.probe()

    def truth(self) -> Motion:
        return self._airframe.motion()

    def ending(self, flying: bool) -> Ending | None:
        if self._airframe.wrecked or (flying and self._airframe.grounded):
            return Ending("the helicopter hit the ground", crashed=True)
        return None

    def finish(self, flying: bool) -> None:
        remote, steering = self.remote, self.steering
        if not steering.verified():
            return
        remote.operator = replace(remote.operator, stop=lambda: False, patience=3.0)
        try:
            if not self._airframe.grounded:
                self._say("Landing.")
                if not (flying and steering.in_mode):
                    self._regain()
                self._fly_to(self._ground + 10, _DESCENT, lambda *_: self._airframe.grounded, "land")
            steering.hold_switches(interlock=False)
            remote.until(lambda: remote.landed_state == mav.ON_GROUND, 5.0, self._idle)
            for force in (False, True):
                if remote.armed:
                    self._ask(functools.partial(steering.arm, False, force), lambda: not remote.armed, 5.0)
            remote.until(lambda: False, 1.0, self._idle)  # for the stack to close its own log
            steering.drop_switches()
            if self._took_off and not self._airframe.wrecked:
                self._say("Landed, but still armed." if remote.armed else "Landed and disarmed.")
        except BaseException:
            self.release()
            raise


def run_up_time(parameters: Parameters) -> float:
    """How long either stack takes to trust its rotor, in s."""
    return min(max(parameters.get(name, 0.0) for name in ("H_RSC_RUNUP_TIME", "COM_SPOOLUP_TIME")), 60.0)
