"""Who decides that hilkit may fly: a pilot on a real aircraft, and hilkit itself on its own simulator."""

import math
from collections.abc import Callable

from hilkit.errors import RunError
from hilkit.flight.vehicle import Ending
from hilkit.mavlink import constants as mav
from hilkit.mavlink.control import beyond_limits
from hilkit.mavlink.motion import Motion
from hilkit.mavlink.remote import MIN_STATE_RATE, Remote
from hilkit.mavlink.rules import MAX_SETPOINT_TIMEOUT, wrong_parameters
from hilkit.mavlink.steering import Steering
from hilkit.mavlink.vetting import Clearance
from hilkit.sim.vehicle import SUBSTEP

LATENCY_SLACK = 0.05  # s by which latency may pass the checked figure in flight before control is released
CALM = 0.5  # the share of the crash limits within which a pilot can hand over
_MEASURING_TICKS = 15  # for which rates and latency may still be unknown
_FRESH_SWITCH = 0.5  # s since the vehicle was last seen ready in another mode


class Authority:
    simulated = True

    def __init__(self, remote: Remote, steering: Steering, clearance: Clearance) -> None:
        self.remote, self.steering, self.clearance = remote, steering, clearance
        self.news: list[str] = []

    def prepare(self) -> None:
        """Called before each tick at which hilkit is not flying. It may take long, and raise RunError."""

    def grants(self, motion: Motion) -> bool:
        """Whether hilkit takes over at this tick."""
        return self.objection() is None

    def objection(self) -> str | None:
        """Why hilkit may not go on flying."""
        if not self.steering.verified():
            return "the vehicle no longer shows that it is hilkit's physics"
        return self._mode_objection() or next(iter(self.link_objections(LATENCY_SLACK).values()), None)

    def each_tick(self) -> None:
        """Called at each tick, after any command."""

    def truth(self) -> Motion | None:
        return None

    def ending(self, flying: bool) -> Ending | None:
        return None

    def finish(self, flying: bool) -> None:
        """Leave the vehicle safe."""
        if flying:
            self.release()

    def release(self) -> None:
        """Give the last command. Whatever has taken a simulated vehicle's place gets none."""
        if self.steering.verified():
            self.steering.release()

    def _mode_objection(self) -> str | None:
        if not self.remote.heartbeat_is_current:
            return "the vehicle's HEARTBEAT has stopped"
        if not self.steering.in_mode:
            return "the mode was switched away"
        return None if self.remote.armed else "the vehicle has disarmed"

    def link_objections(self, slack: float = 0.0) -> dict[str, str]:
        """What is wrong with the link, by kind."""
        remote, objections = self.remote, {}
        slowest, latency = remote.state.slowest, remote.latency
        # Once flying, a stream that thins out is caught as stale state.
        if not (slack or remote.lockstep) and slowest.rate < MIN_STATE_RATE:
            objections["rate"] = (
                f"{slowest.name} arrives at {slowest.rate:.1f} Hz, and control needs 10; "
                "the link may be too slow, or a ground station may be lowering the rate"
            )
        if latency is None:
            objections["timesync"] = (
                "the vehicle does not answer TIMESYNC, so the link's latency is unknown; "
                "it may carry only one way"
            )
        elif latency > self.clearance.latency + slack + SUBSTEP / 2:  # checked to the nearest step
            objections["latency"] = (
                f"the link's latency is {latency * 1000:.0f} ms, but {self.clearance.weakest} was checked "
                f"for only {self.clearance.latency * 1000:.0f} ms; evolve or choose a policy for more"
            )
        elif latency < self.clearance.floor[0] - slack - SUBSTEP / 2:
            least, name = self.clearance.floor
            objections["latency"] = (
                f"the link's latency is {latency * 1000:.0f} ms, but {name} was checked for no less than "
                f"{least * 1000:.0f} ms; evolve it with --conditions rough"
            )
        return objections

    def wait_for_sound_link(self, each: Callable[[], None] | None = None) -> None:
        if not self.remote.until(lambda: not self.link_objections(), 5.0, each):
            raise RunError(f"cannot hand over: {'; '.join(self.link_objections().values())}")


class PlainSimulator(Authority):
    """`hilkit sim --serve mavlink`, which is in the air already and only needs its mode set."""

    def __init__(self, remote: Remote, steering: Steering, clearance: Clearance) -> None:
        super().__init__(remote, steering, clearance)
        steering.verified = lambda: remote.is_plain_vehicle

    def prepare(self) -> None:
        remote, patience = self.remote, self.remote.operator.patience
        if not remote.until(lambda: self.ending(False) or remote.state_is_fresh, patience):
            raise RunError(f"lost the link: {remote.explain_missing_state()}")
        if not remote.until(lambda: self.ending(False) or remote.is_plain_vehicle, 3.0):
            raise RunError("another vehicle has taken the simulator's place on the link")
        if self.ending(False):
            return
        self.wait_for_sound_link()
        remote.results.pop(mav.SET_MODE, None)  # the heartbeat alone may be older than our last release
        if not remote.until(
            lambda: self.ending(False) or self._entered(), patience, self.steering.enter_mode
        ):
            raise RunError("the simulator does not enter OFFBOARD; the link may carry only one way")

    def _entered(self) -> bool:
        return self.steering.in_mode and mav.SET_MODE in self.remote.results

    def ending(self, flying: bool) -> Ending | None:
        status = self.remote.heartbeat.system_status
        if status == mav.TERMINATED:
            return Ending("the simulated helicopter crashed", crashed=True)
        return Ending("the simulator has stopped") if status == mav.POWERING_OFF else None


class Pilot(Authority):
    """Any other vehicle. The pilot switches into the mode to hand over, and away to take back."""

    simulated = False

    def __init__(self, remote: Remote, steering: Steering, clearance: Clearance) -> None:
        super().__init__(remote, steering, clearance)
        self._autopilot = remote.heartbeat.autopilot
        self._primed_at, self._primed_in = -math.inf, 0
        self._checked: tuple[int, list[str]] = (0, [])
        self._announced: set[str] | None = None
        self._refusal_said = False
        self._ticks = 0

    def _setup_objections(self, slack: float = 0.0) -> dict[str, str]:
        remote = self.remote
        objections = {text: text for text in self.clearance.objections}
        if remote.heartbeat.type != mav.HELICOPTER:
            objections["type"] = f"its HEARTBEAT is not a helicopter's (MAV_TYPE {remote.heartbeat.type})"
        if not remote.stack.known or remote.heartbeat.autopilot != self._autopilot:
            objections["stack"] = "its autopilot is not the PX4 or ArduPilot whose parameters can be checked"
        elif not remote.parameters.settled:
            objections["reading"] = "its parameters are still being read"
        else:
            objections |= {text: text for text in self._wrong_parameters()}
        return objections | self.link_objections(slack)

    def _wrong_parameters(self) -> list[str]:
        reader = self.remote.parameters
        if self._checked[0] != reader.version:
            rules = self.remote.stack.rules(reader.values, simulated=False, passthrough=False)
            self._checked = reader.version, wrong_parameters(rules, reader.values)
        return self._checked[1]

    def _flight_objection(self, motion: Motion) -> str | None:
        if not self.remote.armed or self.remote.landed_state != mav.IN_AIR:
            return "the vehicle does not report that it is armed and in the air"
        observation = motion.observe(motion.position, motion.heading)
        calm = not beyond_limits(0 * motion.position, motion.velocity, observation, CALM)
        return None if calm else "the vehicle is moving or leaning too much"

    def grants(self, motion: Motion) -> bool:
        remote, now = self.remote, self.remote.world.now()
        objections = self._setup_objections()
        # PX4 would leave its failsafe for OFFBOARD as soon as setpoints resumed, with no pilot's switch.
        if remote.heartbeat.system_status >= mav.CRITICAL:
            objections["failsafe"] = "the vehicle is in a failsafe; clear its cause and choose a mode"
        self._announce(objections)
        objection = next(iter(objections.values()), None) or self._flight_objection(motion)
        if not remote.heartbeat_is_current:
            return False
        if not self.steering.in_mode:
            self._refusal_said = False
            self._primed_at, self._primed_in = -math.inf if objection else now, remote.restarts
            if not objection and remote.stack.wants_setpoints_first:
                self.steering.level()
            return False
        fresh = now - self._primed_at < _FRESH_SWITCH and self._primed_in == remote.restarts
        self._primed_at = -math.inf
        if fresh and not objection:
            return True
        if not self._refusal_said and self._announced is not None:
            self._refusal_said = True
            cause = objection or "a hand-over needs a fresh switch"
            self.news.append(f"Not taking over in {remote.stack.mode}: {cause}. Switch away and back.")
        return False

    def _announce(self, objections: dict[str, str]) -> None:
        self._ticks += 1
        measuring = objections.keys() & {"rate", "timesync"} and self._ticks < _MEASURING_TICKS
        if measuring or "reading" in objections or set(objections) == self._announced:
            return
        self._announced = set(objections)
        if objections:
            self.news += ["Logging only. A hand-over is refused because:"]
            self.news += [f"  {text}" for text in objections.values()]
        else:
            self.news.append(f"Ready. In a steady hover, switch to {self.remote.stack.mode} to hand over.")

    def release(self) -> None:
        # After a longer silence the stack has taken over, and a setpoint would draw PX4 out of its failsafe.
        if self.remote.world.now() - self.steering.setpoint_at <= MAX_SETPOINT_TIMEOUT:
            self.steering.release()

    def objection(self) -> str | None:
        if self.remote.landed_state == mav.ON_GROUND:
            return "the vehicle is on the ground"
        return self._mode_objection() or next(iter(self._setup_objections(LATENCY_SLACK).values()), None)
