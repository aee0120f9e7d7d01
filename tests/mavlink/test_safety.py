"""Each safety rule, against a stand-in for a real aircraft."""

import math
from dataclasses import replace

import numpy as np
import pytest

from hilkit.errors import InputError, RunError
from hilkit.flight.pilot import Setup
from hilkit.flight.session import FlightOptions, fly
from hilkit.mavlink.airframe import Airframe
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.policy import Policy, load_policy
from hilkit.sim.vehicle import TEMPEST
from hilkit.sim.vehicle_file import load_vehicle
from tests.mavlink.bench import WINDY, Bench, StandIn, is_level_hold, parameters_of

both = pytest.mark.parametrize("stack", ["px4", "ardupilot"])


def flying(stack="px4", **wire):
    vehicle = StandIn(stack)
    bench = Bench(vehicle, **wire).connect()
    assert bench.hand_over().in_control
    return bench, vehicle


def ends_in_a_level_hold(vehicle, since):
    """Rate commands, then the level hold, then nothing."""
    kinds = [is_level_hold(message) for message in vehicle.commands(since)]
    return kinds[-1] and kinds == sorted(kinds) and sum(kinds) <= 3


@both
def test_the_pilot_hands_over_and_takes_back_and_only_setpoints_are_ever_sent(stack):
    vehicle = StandIn(stack)
    bench = Bench(vehicle).connect()
    assert not bench.fly(6).in_control
    assert bench.has_said("Ready")
    assert all(map(is_level_hold, vehicle.commands()))
    assert bool(vehicle.commands()) == (stack == "px4")  # which refuses the mode without setpoints

    vehicle.switch(True)
    place = vehicle.airframe.state[:3].copy()
    assert bench.fly(20).in_control
    assert np.abs(vehicle.airframe.state[:3] - place).max() < 0.5

    vehicle.switch(False)
    assert not bench.fly(0.1).in_control
    taken_back = bench.now()
    bench.fly(2)
    bench.companion.close()
    assert all(map(is_level_hold, vehicle.commands(taken_back)))
    assert {message.get_type() for message in vehicle.commands()} == {"SET_ATTITUDE_TARGET"}
    assert 255 not in {message.get_srcSystem() for _, message in vehicle.heard}


def test_it_holds_the_position_and_heading_at_which_it_took_over():
    vehicle = StandIn()
    vehicle.shift = np.array([120.0, -45.0, -30.0])
    bench = Bench(vehicle).connect()
    bench.fly(5)
    vehicle.airframe.state[9:13] = 0, 0, math.sin(1.4), math.cos(1.4)
    vehicle.airframe.state[6:9] = 0
    vehicle._holder.act = lambda observation: np.array([0, 0, 0, 0.2327])
    bench.fly(0.2)
    vehicle.switch(True)
    place = vehicle.airframe.state[:3].copy()
    summary = fly(bench.companion, Setup(*[load_policy("robust")] * 2), FlightOptions(30, None))
    assert summary.steps == 300 and summary.wind.wind == pytest.approx((3, -2), abs=0.5)
    assert np.abs(vehicle.airframe.state[:3] - place).max() < 0.6
    assert 2 * math.atan2(*vehicle.airframe.state[11:13]) == pytest.approx(2.8, abs=0.1)


@both
@pytest.mark.parametrize("flags", [1, 1 | 32])
def test_a_stack_is_never_armed_or_switched_even_if_it_claims_hil(stack, flags):
    vehicle = StandIn(stack, airframe=Airframe(TEMPEST, 1))
    vehicle.flags = flags
    bench = Bench(vehicle).connect()
    assert not bench.hand_over().in_control
    bench.companion.close()
    assert not vehicle.commands()
    assert bench.has_said("armed and in the air")


def test_the_hil_flag_alone_does_not_pass_for_hilkits_simulator():
    vehicle = StandIn()
    vehicle.autopilot, vehicle.flags = 0, 1 | 32
    bench = Bench(vehicle).connect()
    assert not bench.hand_over().in_control
    assert not vehicle.commands()
    assert bench.has_said("not the PX4 or ArduPilot")


class Simulator(StandIn):
    """Marked as hilkit's plain vehicle is."""

    def __init__(self):
        super().__init__()
        self.autopilot, self.flags, self.intervals = 0, 1 | 32, {"HEARTBEAT": 0.2}

    def step(self, now):
        for message in super().step(now):
            yield message
            if message.get_type() == "HEARTBEAT":
                yield self.codec.named_value_int_encode(0, b"HILKIT", 1)


@pytest.mark.parametrize("system", [None, 1])
def test_an_aircraft_that_shares_the_simulators_ids_and_address_is_noticed(system):
    aircraft = StandIn("ardupilot")
    aircraft._due["HEARTBEAT"] = 0.9
    with pytest.raises(InputError, match="both claim to be vehicle 1"):
        Bench(Simulator(), aircraft).connect(system=system)
    assert not aircraft.commands()


@pytest.mark.parametrize("replaced", [False, True])
def test_an_aircraft_that_joins_or_replaces_the_simulator_gets_nothing_once_heard(replaced):
    bench, aircraft = Bench(Simulator()).connect(), StandIn("px4")
    assert bench.fly(3).in_control
    bench.pass_time(0.01)
    aircraft.switch(True)
    aircraft.muted = {"LOCAL_POSITION_NED", "ATTITUDE_QUATERNION"}
    bench.vehicles[0]._due["HEARTBEAT"] = bench.now() + 0.2
    bench.vehicles = [aircraft] if replaced else [*bench.vehicles, aircraft]
    assert bench.fly(15).failed
    bench.companion.close()
    assert not aircraft.commands()


def test_passthrough_is_refused_on_a_real_aircraft():
    with pytest.raises(InputError, match="passthrough is only for"):
        Bench(StandIn()).connect(commands="passthrough")


def refusal(vehicle, wire=None, **connect):
    """All that hilkit says when the pilot tries to hand over, having sent no command."""
    bench = Bench(vehicle, **wire or {}).connect(**connect)
    assert not bench.hand_over().in_control
    bench.companion.close()
    assert not vehicle.commands()
    return " ".join(bench.said)


def test_a_multirotor_is_only_logged():
    vehicle = StandIn()
    vehicle.type = 2
    assert "not a helicopter's" in refusal(vehicle)


def test_without_a_vehicle_file_it_logs_the_pilots_flight_and_that_log_gives_one(hilkit, tmp_path):
    vehicle, sticks = StandIn("ardupilot"), np.random.default_rng(0)
    steady = vehicle._holder.act
    vehicle._holder.act = lambda observation: steady(observation) + sticks.normal(0, 0.03, 4)
    bench = Bench(vehicle).connect(model=None)
    assert not bench.hand_over().in_control
    assert bench.has_said("no --vehicle file")

    bench.companion._log_for = 90
    setup, options = (
        Setup(*[load_policy("robust")] * 2),
        FlightOptions(math.inf, None, tmp_path / "pilot.ulg"),
    )
    assert fly(bench.companion, setup, options).steps == 0
    assert not vehicle.commands()
    assert hilkit("fit", "pilot.ulg", "-o", "fitted.toml").status == 0
    fitted = load_vehicle("fitted.toml")
    assert fitted.collective_gain == pytest.approx(TEMPEST.collective_gain, rel=0.15)
    assert fitted.aileron_gain / fitted.p_drag == pytest.approx(
        TEMPEST.aileron_gain / TEMPEST.p_drag, rel=0.15
    )
    assert Bench(StandIn("ardupilot")).connect(model=fitted).hand_over().in_control


def test_both_policy_and_fallback_must_pass_on_the_vehicle_file():
    weak = Policy.from_network(load_policy("baseline").network, "weak", load_policy("robust").info)
    assert "weak fails on the --vehicle file" in refusal(StandIn(), policies=("robust", weak))
    assert "weak fails on the --vehicle file" in refusal(StandIn(), policies=(weak, "robust"))
    assert "robust fails" in refusal(StandIn(), model=TEMPEST.fixing(aileron_gain=-33))
    assert "is assumed" in refusal(StandIn(), model=replace(TEMPEST, assumed=("collective_gain",)))


@pytest.mark.parametrize(
    ("stack", "name", "value"),
    [
        ("px4", "CA_HELI_PITCH_C3", 0.1),
        ("px4", "MC_PITCHRATE_P", 0),
        ("px4", "MC_ROLLRATE_FF", 1),
        ("px4", "COM_OF_LOSS_T", 5),
        ("px4", "COM_OBL_RC_ACT", 7),
        ("px4", "COM_OBL_RC_ACT", None),
        ("ardupilot", "GUID_OPTIONS", 4),
        ("ardupilot", "ATC_RAT_YAW_P", 0),
        ("ardupilot", "H_FLYBAR_MODE", 1),
        ("ardupilot", "GUID_TIMEOUT", 3),
        ("ardupilot", "FS_THR_ENABLE", 0),
        ("ardupilot", "FS_EKF_ACTION", 0),
    ],
)
def test_a_wrong_parameter_is_named_and_left_as_it_is(stack, name, value):
    parameters = {
        key: number for key, number in (parameters_of(stack) | {name: value}).items() if number is not None
    }
    assert f"{name} {'could not be read' if value is None else f'is {value:g}'}" in refusal(
        StandIn(stack, parameters)
    )


def test_a_parameter_that_changes_in_flight_is_noticed():
    bench, vehicle = flying("ardupilot")
    vehicle.parameters["GUID_OPTIONS"] = 0
    assert not bench.fly(12).in_control
    assert bench.has_said("Released control: GUID_OPTIONS is 0")


@both
def test_being_in_the_mode_at_the_start_is_no_hand_over(stack):
    vehicle = StandIn(stack)
    vehicle.switch(True)
    bench = Bench(vehicle).connect()
    assert not bench.fly(8).in_control
    assert not vehicle.commands()
    assert bench.has_said("needs a fresh switch")
    assert bench.hand_over().in_control


def test_px4_is_not_drawn_back_out_of_its_failsafe():
    bench, vehicle = flying("px4")
    bench.pass_time(2, keeper=True)
    assert vehicle.failsafe
    assert not bench.fly(3).in_control and not bench.connect().fly(8).in_control
    assert vehicle.failsafe
    assert bench.hand_over().in_control


def test_px4_is_left_in_its_failsafe_by_a_process_that_wakes_on_old_heartbeats():
    bench, vehicle = flying("px4")
    vehicle.muted.add("HEARTBEAT")  # as a full socket drops the newest
    bench.pass_time(2)
    woke = bench.now()
    assert not bench.fly(1).in_control
    assert vehicle.failsafe and not vehicle.commands(woke)


def test_a_fault_in_the_keeper_releases_control():
    bench, vehicle = flying("ardupilot")
    bench.read = lambda: 1 / 0
    bench.pass_time(0.1, keeper=True)
    del bench.read
    assert is_level_hold(vehicle.commands()[-1]) and bench.fly(1).failed


def test_an_old_report_of_being_in_the_air_is_no_hand_over():
    vehicle = StandIn("ardupilot")
    bench = Bench(vehicle).connect()
    bench.fly(1)
    vehicle.muted.add("EXTENDED_SYS_STATE")
    assert not bench.hand_over().in_control and not vehicle.commands()


def test_a_switch_made_while_something_was_wrong_does_not_count_later():
    vehicle = StandIn("ardupilot", parameters_of("ardupilot") | {"GUID_TIMEOUT": 3})
    bench = Bench(vehicle).connect()
    bench.hand_over()
    vehicle.parameters["GUID_TIMEOUT"] = 0.5
    assert not bench.fly(12).in_control
    assert bench.has_said("Ready") and not vehicle.commands()


def test_a_switch_made_while_the_loop_hung_does_not_count_later():
    vehicle = StandIn("ardupilot")
    bench = Bench(vehicle).connect()
    bench.fly(5)
    vehicle.switch(True)
    bench.pass_time(2, keeper=True)
    assert not bench.fly(1).in_control


def test_there_is_no_hand_over_at_speed():
    vehicle = StandIn("ardupilot", airframe=Airframe(TEMPEST, 1, aloft=True))
    bench = Bench(vehicle).connect()
    bench.fly(5)
    vehicle.airframe.state[3] = 4.0
    vehicle.switch(True)
    assert not bench.fly(1).in_control
    assert not vehicle.commands()


def stop_position(bench, vehicle):
    vehicle.muted.add("LOCAL_POSITION_NED")
    bench.pass_time(0.6, keeper=True)
    vehicle.muted.clear()


def freeze_time_stamps(bench, vehicle):
    for _ in range(60):
        vehicle.booted_at += 0.01
        bench.pass_time(0.01, keeper=True)


def send_nan(bench, vehicle):
    vehicle.shift[0] = math.nan
    bench.pass_time(0.6, keeper=True)
    vehicle.shift[0] = 0


def reset_position(bench, vehicle):
    vehicle.shift[1] = 3.0


def reset_heading(bench, vehicle):
    vehicle.turn = np.array([0, 0, math.sin(0.1), math.cos(0.1)])


def count_a_reset(bench, vehicle):
    for count in (3, 4):
        zeros, covariance = [0] * 6, [0] * 21
        odometry = vehicle.codec.odometry_encode(
            1, 1, 1, 0, 0, 0, [1, 0, 0, 0], *zeros, covariance, covariance, count
        )
        bench.emit(vehicle, odometry)
    bench.pass_time(0.01)


def reboot(bench, vehicle):
    vehicle.booted_at = bench.now()


def hang(bench, vehicle):
    bench.pass_time(0.45, keeper=True)
    assert is_level_hold(vehicle.commands()[-1])  # before the loop is back


def hang_before_acting(bench, vehicle):
    bench.companion.wait()
    bench.companion.observe()
    bench.pass_time(0.45)
    bench.companion.act(np.array([0.5, 0, 0, 0.2]))


def command_nan(bench, vehicle):
    bench.companion.wait()
    bench.companion.observe()
    bench.companion.act(np.array([math.nan, 0, 0, 0.2]))


@pytest.mark.parametrize(
    ("mishap", "reason"),
    [
        (stop_position, ""),
        (freeze_time_stamps, ""),
        (send_nan, ""),
        (reset_position, "estimator was reset"),
        (reset_heading, "estimator was reset"),
        (count_a_reset, "estimator was reset"),
        (reboot, "restarted"),
        (hang, "has hung"),
        (hang_before_acting, "has hung"),
        (command_nan, "not a number"),
    ],
)
def test_a_mishap_ends_in_a_level_hold_and_needs_a_fresh_switch(mishap, reason):
    bench, vehicle = flying("ardupilot")  # which stays in GUIDED, so only hilkit's own rule keeps it out
    bench.pass_time(0.01)
    began = bench.now() + 0.005
    mishap(bench, vehicle)
    assert not bench.fly(4).in_control
    assert bench.has_said("Released control") and bench.has_said(reason)
    assert ends_in_a_level_hold(vehicle, began)
    assert all(map(is_level_hold, vehicle.commands(began)))
    assert bench.hand_over().in_control


@both
def test_stale_state_is_not_acted_on_while_the_loop_waits(stack):
    bench, vehicle = flying(stack)
    bench.pass_time(0.01)
    began = bench.now() + 0.005
    vehicle.muted.add("ATTITUDE_QUATERNION")
    ending = bench.fly(30)
    assert ending.failed and "ATTITUDE_QUATERNION" in ending.reason and "released" in ending.reason
    times = [time for time, message in vehicle.heard if time > began and is_level_hold(message)]
    assert len(vehicle.commands(began)) == 3 and max(times) - began < 0.45


def test_the_level_hold_after_a_heading_reset_asks_for_no_turn():
    bench, vehicle = flying("ardupilot")
    vehicle.turn = np.array([0, 0, math.sin(1.0), math.cos(1.0)])
    bench.fly(0.3)
    assert vehicle.commands()[-1].q == pytest.approx(np.roll(vehicle.turn, 1), abs=0.03)


@both
def test_leaving_ends_in_a_level_hold(stack):
    bench, vehicle = flying(stack)
    began = bench.now() - 1
    bench.companion.close()
    assert ends_in_a_level_hold(vehicle, began)


def test_wild_commands_do_not_spoil_the_level_holds_thrust():
    bench, vehicle = flying("ardupilot")
    for _ in range(10):
        bench.companion.wait()
        bench.companion.observe()
        bench.companion.act(np.array([0, 0, 0, 1]))
        vehicle.airframe.command = lambda action: None  # so that the aircraft stays within its limits
    bench.companion.close()
    assert vehicle.commands()[-1].thrust == pytest.approx(0.616, abs=0.015)


def test_a_lost_heartbeat_releases_control():
    bench, vehicle = flying("ardupilot")
    vehicle.muted.add("HEARTBEAT")
    assert not bench.fly(6).in_control
    assert is_level_hold(vehicle.commands()[-1])


def test_leaving_the_limits_releases_a_real_aircraft_and_rates_are_bounded():
    bench, vehicle = flying("ardupilot")
    for _ in range(10):
        bench.companion.wait()
        if bench.companion.observe().in_control:
            bench.companion.act(np.array([0, 0, 1, 0.23]))
    assert not bench.companion.flying and is_level_hold(vehicle.commands()[-1])
    assert max(message.body_yaw_rate for message in vehicle.commands()) == 2


def test_it_acts_on_the_newest_of_queued_states():
    bench, vehicle = flying()
    bench.pass_time(0.3)
    assert bench.fly(0).observation[6:9] == pytest.approx(vehicle.airframe.state[6:9], abs=0.02)
    assert bench.readings[-1].time - bench.readings[-2].time == pytest.approx(0.3, abs=0.021)


def test_latency_is_measured_against_what_the_policies_were_checked_for():
    assert "latency is 300 ms, but robust was checked for only 200" in refusal(StandIn(), {"delay": 0.15})
    info = PolicyInfo(passed=(Passed("rough", 0.05, 1000, -300),))
    brisk = Policy.from_network(load_policy("robust").network, "brisk", info)
    assert "brisk was checked for only 50 ms" in refusal(
        StandIn(), {"delay": 0.04}, policies=("robust", brisk)
    )
    flying(delay=0.04)


def test_latency_that_grows_in_flight_releases_control():
    bench, _ = flying("ardupilot")
    bench.delay = 0.16
    assert not bench.fly(3).in_control
    assert bench.has_said("Released control: the link's latency")


def test_a_link_that_stops_carrying_commands_releases_control_for_good():
    bench, vehicle = flying("ardupilot")
    bench.write = lambda content, origin=None: None
    assert not bench.fly(2.5).in_control
    del bench.write
    mended = bench.now()
    assert not bench.fly(3).in_control and not vehicle.commands(mended)
    assert bench.hand_over().in_control


def test_unmeasured_latency_is_no_hand_over():
    vehicle = StandIn()
    vehicle.muted.add("TIMESYNC")
    assert "does not answer TIMESYNC" in refusal(vehicle)


def test_a_rate_that_is_acknowledged_but_not_delivered_is_reported():
    vehicle = StandIn()
    vehicle.slowest = 0.25
    assert "arrives at 4.0 Hz" in refusal(vehicle)


def test_a_missing_message_is_named_with_its_likely_cause():
    vehicle = StandIn()
    vehicle.muted.add("LOCAL_POSITION_NED")
    ending = Bench(vehicle).connect().fly(1)
    assert ending.failed and "no LOCAL_POSITION_NED" in ending.reason and "GPS" in ending.reason
    vehicle.muted |= {"ATTITUDE_QUATERNION", "COMMAND_ACK"}
    vehicle._due.clear()
    assert "may carry only one way" in Bench(vehicle).connect().fly(1).reason


def ground_station():
    station = StandIn(system=255)
    station.type, station.autopilot = 6, 8
    return station


def test_two_helicopters_must_be_told_apart():
    with pytest.raises(InputError, match="vehicles 1, 2; choose one with --system"):
        Bench(StandIn(), StandIn(system=2), ground_station()).connect()
    first, second = StandIn(), StandIn(system=2)
    assert Bench(second, first).connect(system=2).hand_over().in_control
    assert not first.commands()


def test_a_namesake_at_another_address_is_neither_believed_nor_commanded():
    bench, vehicle = flying()
    namesake = StandIn()
    namesake.origin, namesake.intervals, namesake.shift = "elsewhere", vehicle.intervals, np.full(3, 9.0)
    bench.vehicles.append(namesake)
    assert bench.fly(3).in_control
    assert not namesake.heard


@pytest.mark.parametrize(("stack", "seed"), [("px4", 1), ("ardupilot", 2)])
def test_the_hover_survives_loss_jitter_garbage_and_company(stack, seed):
    vehicle, other = StandIn(stack, airframe=Airframe(WINDY, seed, aloft=True)), StandIn(stack, system=2)
    other.type, other.origin = 2, vehicle.origin  # behind one router
    other.intervals, other.shift = {"LOCAL_POSITION_NED": 0.1, "ATTITUDE_QUATERNION": 0.1}, np.full(3, 9.0)
    bench = Bench(vehicle, other, ground_station(), jitter=0.1, loss=0.2, garbage=0.1, seed=seed).connect()
    bench.fly(5)
    bench.hand_over()
    bench.fly(30)
    last = bench.readings[-290:]
    assert all(reading.in_control for reading in last), bench.said
    assert np.sqrt(np.mean([np.square(reading.observation[3:6]).sum() for reading in last])) < 0.3
    assert not other.commands()
    arrivals = [time for time, message in vehicle.heard if message.get_type() == "SET_ATTITUDE_TARGET"][-300:]
    assert (np.diff(arrivals) > 0.25).sum() <= 5  # far from the stack's time-out, and not by luck


class Physics:
    def __init__(self, airframe):
        self.airframe, self.news = airframe, []


def in_the_loop(stack, ours=True, **changed):
    airframe = Airframe(WINDY, 1)
    vehicle = StandIn(stack, parameters_of(stack, "hil") | changed, airframe=airframe)
    physics = Physics(airframe if ours else Airframe(WINDY, 1))
    if not ours:
        vehicle.step = lambda now, step=vehicle.step: (physics.airframe.step(0.01), step(now))[1]
    return Bench(vehicle).connect(physics=physics, hil=stack), vehicle


@both
def test_hil_arms_takes_off_hovers_and_lands(stack):
    bench, vehicle = in_the_loop(stack)
    assert bench.fly(0).in_control
    reading = bench.fly(10)
    assert vehicle.airframe.state[2] == pytest.approx(-5, abs=0.7)
    assert reading.truth == pytest.approx(reading.observation, abs=0.05)

    reset_position(bench, vehicle)  # here hilkit is its own pilot, and takes the vehicle back
    bench.fly(0.1)
    assert bench.fly(1).in_control and bench.has_said("estimator was reset")
    assert bench.companion.close() is None
    assert vehicle.airframe.grounded and not vehicle.airframe.wrecked and not vehicle.armed
    assert "PARAM_SET" not in {message.get_type() for message in vehicle.commands()}


@both
def test_hil_leaves_alone_a_vehicle_that_is_not_flying_its_physics(stack):
    bench, vehicle = in_the_loop(stack, ours=False)
    ending = bench.fly(1)
    bench.companion.close()
    assert ending.failed and "not flying this physics" in ending.reason
    assert not vehicle.commands()


@both
def test_hil_does_not_trust_a_vehicle_that_has_restarted(stack):
    bench, vehicle = in_the_loop(stack)
    bench.fly(0)
    bench.pass_time(0.01)
    began = bench.now() + 0.005
    reboot(bench, vehicle)
    assert "no longer known" in bench.fly(5).reason
    bench.companion.close()
    assert not vehicle.commands(began)


def test_hil_lists_every_wrong_parameter():
    with pytest.raises(
        InputError, match=r"2 wrong.*CA_AIRFRAME is 10 but must be 11.*FUNC2 is 0 but must be 201"
    ):
        in_the_loop("px4", CA_AIRFRAME=10, PWM_MAIN_FUNC2=0)


def test_a_ground_station_is_not_taken_for_the_vehicle(monkeypatch):
    bench = Bench(ground_station())
    monkeypatch.setattr("hilkit.mavlink.discovery.time.monotonic", bench.now)
    with pytest.raises(RunError, match=r"no HEARTBEAT.*only ground stations"):
        bench.connect()
