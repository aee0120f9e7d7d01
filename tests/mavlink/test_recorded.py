"""The companion, fed what the real stacks sent during a hover."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hilkit.flight.vehicle import Ending
from hilkit.mavlink.codec import Parser
from hilkit.mavlink.parameters import ParameterReader
from tests.mavlink.bench import Bench
from tests.mavlink.recordings import read_tlog


class Replay(Bench):
    def __init__(self, recorded):
        super().__init__()
        self._down = [(time, order, None, frame) for order, (time, frame, _) in enumerate(recorded)]
        self._ticks, self.sent = round(recorded[0][0] * 100), []

    def write(self, content, origin=None):
        self.sent += Parser().feed(content)


def check_replay(recorded):
    replay = Replay(recorded).connect()
    ending = replay.fly(1000)
    assert isinstance(ending, Ending) and ending.failed and "lost the link" in ending.reason
    assert not any(reading.in_control for reading in replay.readings)
    commands = {frame.read().command for frame in replay.sent if frame.name == "COMMAND_LONG"}
    assert commands == {511}
    assert {frame.name for frame in replay.sent} == {
        "HEARTBEAT",
        "TIMESYNC",
        "PARAM_REQUEST_READ",
        "COMMAND_LONG",
    }
    assert np.diff([reading.time for reading in replay.readings[1:]]) == pytest.approx(0.1, abs=0.03)

    named = {
        name: [m for *_, m in recorded if m.get_type() == name]
        for name in ("ATTITUDE_QUATERNION", "LOCAL_POSITION_NED")
    }
    attitudes = {(m.rollspeed, m.pitchspeed, m.yawspeed): m for m in named["ATTITUDE_QUATERNION"]}
    for reading in replay.readings[-40:]:
        attitude = attitudes[tuple(reading.observation[6:9])]
        rotation = Rotation.from_quat([attitude.q2, attitude.q3, attitude.q4, attitude.q1])
        place = min(named["LOCAL_POSITION_NED"], key=lambda m: abs(m.time_boot_ms - attitude.time_boot_ms))
        assert reading.observation[:3] == pytest.approx(
            rotation.inv().apply([place.vx, place.vy, place.vz]), abs=0.1
        )
        assert reading.observation[9:] == pytest.approx(rotation.as_quat(canonical=True)[:3], abs=1e-5)
    return replay


@pytest.mark.parametrize(("name", "stack"), [("px4", "PX4"), ("ardupilot", "ArduPilot")])
def test_a_recorded_hover_is_observed_and_not_commanded(data, name, stack):
    recorded = read_tlog(data / "autopilots" / f"{name}_link.tlog")
    replay = check_replay([entry for entry in recorded if entry[2].get_type() != "PARAM_VALUE"])
    assert replay.has_said(f"Found {stack} as vehicle 1")
    assert len(replay.readings) > 35


@pytest.mark.parametrize("name", ["px4_hitl_hover", "ap_ff_hover"])
def test_a_whole_recorded_flight_shows_no_false_estimator_reset(shared, name):
    recorded = read_tlog(shared / "autopilots" / name / "link.tlog")
    airborne = 30 if name.startswith("px4") else 64
    replay = check_replay([entry for entry in recorded if entry[0] > airborne])
    assert replay.companion._remote.state.resets == 0


def test_px4s_integer_parameter_is_read_from_its_bits(data):
    (frame,) = [
        f for _, f, m in read_tlog(data / "autopilots" / "px4_link.tlog") if m.get_type() == "PARAM_VALUE"
    ]
    reader = ParameterReader(lambda name: reader.take(Parser().feed(frame)[0]), bitwise=True)
    reader.uses = lambda parameters: parameters.get("CA_AIRFRAME")
    reader.service(0.0)
    assert reader.values == {"CA_AIRFRAME": 11}
