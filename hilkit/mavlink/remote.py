"""The vehicle at the far end of a link: what it last said, and the routine that keeps it talking."""

import math
import statistics
from collections import deque
from collections.abc import Callable
from typing import Any

from hilkit.mavlink import constants as mav
from hilkit.mavlink.codec import Frame, message_id
from hilkit.mavlink.discovery import Operator, Stopped, claims_our_physics, send_heartbeat
from hilkit.mavlink.link import Link
from hilkit.mavlink.pace import Every
from hilkit.mavlink.parameters import ParameterReader
from hilkit.mavlink.stacks import stack_of
from hilkit.mavlink.telemetry import Telemetry
from hilkit.mavlink.world import World

STALE_AFTER = 0.35  # s without a newer state
LOST_AFTER = 3.0  # s of silence, after which nothing learned of the vehicle is trusted
HEARTBEAT_LOST_AFTER = 5.0  # s
DEAF_AFTER = 2.0  # s without an answer to a probe; 20% loss each way practically never lasts so long
MIN_STATE_RATE = 8.0  # Hz
_STATE_RATE, _SLOW_LINK_RATE, _SLOW_BAUD = 50.0, 20.0, 115200
_PROBE_PERIOD, _PROBES = 0.11, 15
_SCHEDULING = 0.007  # s by which a stack's own scheduler moves a message
_WARNING = 4  # MAV_SEVERITY
_READ = {"TIMESYNC", "EXTENDED_SYS_STATE", "NAMED_VALUE_INT", "COMMAND_ACK", "STATUSTEXT"}


class Remote:
    def __init__(self, link: Link, world: World, heartbeat: Frame, operator: Operator) -> None:
        self.link, self.world, self.operator = link, world, operator
        self.system, self.component = heartbeat.system, heartbeat.component
        self.heartbeat: Any = heartbeat.read()
        self.stack = stack_of(self.heartbeat)
        self.state = Telemetry()
        self.parameters = ParameterReader(self._request_parameter, self.heartbeat.autopilot != mav.ARDUPILOT)
        self.restarts = -1  # reboots and reconnections
        self.warnings: deque[str] = deque(maxlen=20)  # the vehicle's own words; the reader empties it
        self.results: dict[int, int] = {}  # of each command, as last acknowledged
        self._only_ours = claims_our_physics(self.heartbeat)  # no other has ever answered to these ids
        address = link.transport.address
        slow = address.kind == "serial" and address.baud < _SLOW_BAUD
        self._wanted_rate = _SLOW_LINK_RATE if slow else _STATE_RATE
        self._heartbeats, self._probed_at = Every(1.0), -math.inf
        self._restart(heartbeat)
        self._heartbeat_at = self.heard_at

    def _restart(self, frame: Frame) -> None:
        self.restarts += 1
        self.link.peer, self.link.encoder.version = frame.origin, frame.version
        self.heard_at, self._heartbeat_at = self.world.now(), -math.inf
        self.state.forget()
        self.parameters.forget()
        self._landed_state, self._landed_at = 0, -math.inf
        self.servos: deque[Frame] = deque(maxlen=64)  # SERVO_OUTPUT_RAW; the reader empties it
        self._timing = 0
        self._requests = Every(1.0)
        self._probes_sent: dict[int, float] = {}
        self._round_trips: deque[float] = deque(maxlen=_PROBES)
        self._answered_at = -math.inf

    def service(self, block: bool = True) -> None:
        """Send what is due, wait a little if `block`, and read all that has arrived."""
        self._keep_talking(self.world.now())
        self.world.advance(block, not self.world.real_time and self._is_overdue())
        self.read()

    def read(self) -> None:
        frames, now = self.link.receive(), self.world.now()
        for frame in frames:
            if frame.system == self.system and frame.component == self.component:
                self._take(frame, now)

    def _is_overdue(self) -> bool:
        """Whether a vehicle that shares our clock owes us a state or the answer to a probe."""
        now = self.world.now()
        if self._round_trips and any(0.003 < now - at < 0.05 for at in self._probes_sent.values()):
            return True
        streams = (self.state.position, self.state.attitude)
        return any(
            stream.rate and _SCHEDULING < stream.age(now) - 1 / stream.rate < 0.1 for stream in streams
        )

    def _take(self, frame: Frame, now: float) -> None:
        if frame.origin != self.link.peer:  # a namesake is ignored for as long as our vehicle is heard
            if frame.name != "HEARTBEAT" or now - self.heard_at < 1.0:
                return
            self._restart(frame)
        elif now - self.heard_at > LOST_AFTER:
            self._restart(frame)
        self.heard_at = now
        if frame.version == 2:
            self.link.encoder.version = 2
        if not self.state.take(frame, now):
            self._restart(frame)
        elif frame.name == "HEARTBEAT":
            heartbeat = frame.read()
            if (heartbeat.autopilot, heartbeat.type) != (self.heartbeat.autopilot, self.heartbeat.type):
                self._restart(frame)
            self.heartbeat, self._heartbeat_at = heartbeat, now
            self._only_ours &= claims_our_physics(heartbeat)
        elif frame.name == "PARAM_VALUE":
            self.parameters.take(frame)
        elif frame.name == "SERVO_OUTPUT_RAW":
            self.servos.append(frame)
        elif frame.name in _READ:
            self._note(frame.name, frame.read(), now)

    def _note(self, name: str, message: Any, now: float) -> None:
        if name == "TIMESYNC":
            if message.tc1 and message.ts1 in self._probes_sent:
                self._round_trips.append(now - self._probes_sent.pop(message.ts1))
                self._answered_at = now
        elif name == "EXTENDED_SYS_STATE":
            self._landed_state, self._landed_at = message.landed_state, now
        elif name == "NAMED_VALUE_INT":
            if message.name == mav.MARKER:
                self._timing = message.value
        elif name == "COMMAND_ACK":
            if message.target_system in (0, self.link.encoder.system):
                self.results[message.command] = message.result
        elif message.severity <= _WARNING:
            self.warnings.append(message.text.strip())

    def _keep_talking(self, now: float) -> None:
        if self._heartbeats.due(now):
            send_heartbeat(self.link)
        if now - self._probed_at > _PROBE_PERIOD:
            self.probe()
        if self._requests.due(now):
            self._request_streams(now)
        self.parameters.service(now)

    def probe(self) -> None:
        """Time a round trip. Its answer also shows that all that was sent before it has arrived."""
        self._probed_at = now = self.world.now()
        nonce = round(now * 1e9) + 1
        self._probes_sent[nonce] = now
        if len(self._probes_sent) > 4 * _PROBES:
            del self._probes_sent[next(iter(self._probes_sent))]
        self.link.send("TIMESYNC", ts1=nonce)

    def _request_streams(self, now: float) -> None:
        """Ask again for whatever is not being delivered, whether or not it was acknowledged."""
        rate = self._wanted_rate
        wanted = {
            stream.name: rate
            for stream in (self.state.position, self.state.attitude)
            if not self.lockstep and (stream.rate < 0.6 * rate or now - stream.arrived > 1.0)
        }
        if self.stack.known and (wanted or not self.landed_state):
            wanted |= {"HEARTBEAT": 5.0, "EXTENDED_SYS_STATE": 5.0, "SERVO_OUTPUT_RAW": rate}
        for name, hertz in wanted.items():
            self.command(mav.SET_MESSAGE_INTERVAL, message_id(name), 1e6 / hertz)

    def _request_parameter(self, name: str) -> None:
        self.send("PARAM_REQUEST_READ", param_id=name, param_index=-1)

    def send(self, name: str, /, **fields: Any) -> None:
        self.link.send(name, target_system=self.system, target_component=self.component, **fields)

    def command(self, number: int, *parameters: float) -> None:
        self.send("COMMAND_LONG", command=number, **{f"param{n}": x for n, x in enumerate(parameters, 1)})

    def until(
        self, done: Callable[[], object], patience: float, each: Callable[[], None] | None = None
    ) -> bool:
        """Serve the link until `done()`, calling `each` at 10 Hz. False if patience runs out first."""
        deadline, calls = self.world.now() + patience, Every(0.0999)
        while not done():
            if self.operator.stop():
                raise Stopped
            if self.world.now() >= deadline:
                return False
            if each is not None and calls.due(self.world.now()):
                each()
            self.service()
        return True

    @property
    def heartbeat_is_current(self) -> bool:
        return self.world.now() - self._heartbeat_at < HEARTBEAT_LOST_AFTER

    @property
    def armed(self) -> bool:
        return bool(self.heartbeat.base_mode & mav.ARMED)

    @property
    def landed_state(self) -> int:
        """MAV_LANDED_STATE, or 0 if the vehicle has not said so lately."""
        return self._landed_state if self.world.now() - self._landed_at < HEARTBEAT_LOST_AFTER else 0

    @property
    def is_plain_vehicle(self) -> bool:
        """Whether it has shown, since it last started or reconnected, that it is hilkit's own."""
        marked = self._timing in (mav.FREE_RUNNING, mav.LOCKSTEP)
        return marked and self.heartbeat_is_current and self._only_ours

    @property
    def lockstep(self) -> bool:
        """Whether the vehicle itself waits for each command."""
        return self._timing == mav.LOCKSTEP and self.is_plain_vehicle

    @property
    def state_is_fresh(self) -> bool:
        if self.lockstep:
            return math.isfinite(self.state.stamp) and self.world.now() - self.heard_at < LOST_AFTER
        return self.state.age(self.world.now()) < STALE_AFTER

    @property
    def latency(self) -> float | None:
        """From a state leaving the vehicle to the command on it arriving: the median round trip, in s."""
        if self.lockstep:
            return 0.0
        measured = len(self._round_trips) >= 5 and self.world.now() - self._answered_at < DEAF_AFTER
        return statistics.median(self._round_trips) if measured else None

    @property
    def is_lossy(self) -> bool:
        """Whether a recent probe is still unanswered, though one sent well after it has come back."""
        return not self.lockstep and any(1 < self._answered_at - at < 10 for at in self._probes_sent.values())

    def explain_missing_state(self) -> str:
        now, state = self.world.now(), self.state
        if now - self.heard_at > 1.5:
            cause = self.link.transport.trouble or "is the link cut, or the vehicle off?"
            return f"no HEARTBEAT or any other message for {now - self.heard_at:.0f} s: {cause}"
        if now - state.attitude.arrived < STALE_AFTER:
            return "no LOCAL_POSITION_NED: the vehicle has no position estimate; it may need GPS and a minute"
        names = " or ".join(
            s.name for s in (state.attitude, state.position) if now - s.arrived >= STALE_AFTER
        )
        if mav.SET_MESSAGE_INTERVAL not in self.results:
            return (
                f"no {names}, and no answer to the request: the link may carry only one way, or need signing"
            )
        if self.results[mav.SET_MESSAGE_INTERVAL] != mav.ACCEPTED:
            return f"no {names}: the vehicle refuses to stream it; set the rate in its own parameters"
        return f"no new {names}, though the request was acknowledged: the estimator may not be running"
