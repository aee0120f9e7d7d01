"""The script's hand-over rules, against a stand-in for ArduPilot's scripting interface."""

import math
import re
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from hilkit.errors import InputError
from hilkit.firmware_export.export import export_policy
from hilkit.mavlink.control import Response
from hilkit.mavlink.rules import ardupilot_rules
from hilkit.policy.network import Activation
from hilkit.policy.policy import Policy, load_policy, shipped_names
from hilkit.policy.runner import PolicyRunner
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import HOVER_ACTION, multiply, observe
from tests.networks import dense_network, random_network

OTHER_VEHICLE = TEMPEST.fixing(aileron_gain=30.0, cyclic_coupling=0.05, elevator_offset=0.01)


@pytest.fixture(scope="module")
def script(tmp_path_factory):
    return export_policy(load_policy("robust"), "lua", tmp_path_factory.mktemp("lua")).files[0]


@pytest.fixture
def play(need, script):
    """Runs a scenario. Returns the kinds of command sent, the messages, and every line's fields."""

    def run(scenario, script=script):
        command = [need("lua5.3"), Path(__file__).with_name("ardupilot.lua"), script, scenario]
        lines = [line.split("\t") for line in subprocess.check_output(command, text=True).splitlines()]
        texts = [line[1] for line in lines if line[0] == "text"]
        assert all(len(text) <= 50 for text in texts)  # one STATUSTEXT
        return [line[0] for line in lines if line[0] in ("rates", "level", "stop")], texts, lines

    return run


def table(values):
    return f"{{{', '.join(map(str, values))}}}"


def test_it_commands_the_rates_of_the_policys_actions_for_its_vehicle(play, tmp_path):
    policy, random, heading = load_policy("robust"), np.random.default_rng(0), 3.1
    script = export_policy(policy, "lua", tmp_path, OTHER_VEHICLE).files[0]
    runner, action, expected = PolicyRunner(policy), HOVER_ACTION, []
    scenario = "world.parameters.SIM_SPEEDUP = nil run(7) world.switch = 2"
    for step in range(12):
        offset, velocity, rates, lean = random.normal(0, [[0.05], [0.2], [0.05], [0.004]], (4, 3)) * (
            step > 0
        )
        attitude = multiply([0, 0, math.sin(heading / 2), math.cos(heading / 2)], [*lean, 1])
        attitude *= (-1) ** step / np.linalg.norm(attitude)
        scenario += f" world.position = {table(offset + 7)} world.velocity = {table(velocity)}"
        scenario += f" world.rates = {table(rates)} world.attitude = {table(np.roll(attitude, 1))} run(1)"
        action = runner.act(observe(offset, velocity, rates, attitude, heading), action)
        expected.append([*np.degrees(Response(OTHER_VEHICLE).rates(action)), (action[3] + 1) / 2])
    _, texts, lines = play(scenario, script)
    assert texts == ["hilkit: self-test passed", "hilkit: engaged"]
    sent = np.array([line[1:] for line in lines if line[0] == "rates"], float)
    assert sent == pytest.approx(np.array(expected), abs=1e-4)


@pytest.mark.parametrize(
    ("name", "vehicle"), [("robust", TEMPEST.fixing(elevator_gain=33.0)), ("precise", TEMPEST)]
)
def test_a_policy_that_cannot_fly_the_vehicle_through_a_rate_loop_is_refused(name, vehicle, tmp_path):
    with pytest.raises(InputError, match=f"{name} fails on the --vehicle file"):
        export_policy(load_policy(name), "lua", tmp_path, vehicle)
    assert not list(tmp_path.iterdir())


def test_a_vehicle_whose_gain_was_never_measured_is_refused(tmp_path):
    with pytest.raises(InputError, match="rudder_gain is assumed"):
        export_policy(load_policy("robust"), "lua", tmp_path, replace(TEMPEST, assumed=("rudder_gain",)))


@pytest.mark.parametrize(
    "scenario",
    [
        "world.switch = 2 run(20)",
        "run(9) world.switch = 1 run(9)",
        "world.signal = false run(9) world.signal = true world.switch = 2 run(9)",
        "world.mode = 5 engage() world.mode = 4 run(9)",
    ],
)
def test_only_a_fresh_switch_engages(play, scenario):
    assert play(scenario)[0] == []


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ("mode = 5", "not in GUIDED"),
        ("armed = false", "not flying"),
        ("flying = false", "not flying"),
        ("interlock = false", "not flying"),
        ("frame = 2", "not a helicopter"),
        ("healthy = false", "bad estimate"),
        ("velocity = {3, 0, 0}", "too fast"),
        ("attitude = {0.985, 0.174, 0, 0}", "tilted"),
        ("parameters.SIM_SPEEDUP = nil", "SITL only"),
        ("has_switch = false", "RCx_OPTION"),
    ],
)
def test_it_refuses_and_says_why(play, change, reason):
    commands, texts, _ = play(f"world.{change} engage() run(5)")
    assert commands == []
    assert reason in texts[-1]


def test_its_parameter_rules_are_the_bridges(play):
    for rule in ardupilot_rules({}, simulated=False, passthrough=False):
        name = rule.names[0]
        if name == "GUID_OPTIONS":  # a script's thrust always means thrust
            continue
        for value in (None, 0, 0.1, 0.2, 1, 3, 4):
            commands, texts, _ = play(f"world.parameters.{name} = {value} engage()".replace("None", "nil"))
            broken = rule.broken_by({} if value is None else {name: value})
            assert (commands, name in texts[-1]) == (([], True) if broken else (["rates"], False)), (
                name,
                value,
            )


@pytest.mark.parametrize(
    ("change", "reason", "last"),
    [
        ("world.switch = 0", "switched off", ["level", "stop"]),
        ("world.signal = false", "no RC signal", ["level", "stop"]),
        ("world.mode = 6", "not in GUIDED", []),
        ("world.flying = false", "not flying", ["level", "stop"]),
        ("world.ms = world.ms + 150", "late", ["level", "stop"]),
        ("world.velocity = {0, 5.1, 0}", "too fast", ["level", "stop"]),
        ("world.position[1] = 11", "jumped", ["level", "stop"]),
        ("world.attitude = {0.996, 0, 0, 0.087}", "jumped", ["level", "stop"]),
        ("world.healthy = false", "bad estimate", ["level"]),
        ("world.failsafe = true", "bad estimate", ["level"]),
        ("world.variance = 0.9", "bad estimate", ["level"]),
        ("world.position = nil", "bad estimate", ["level"]),
        ("world.rates[2] = 0 / 0", "bad estimate", ["level"]),
        ("world.rates = nil", "script error", ["level"]),
    ],
)
def test_it_lets_go_at_once_and_stays_off(play, change, reason, last):
    commands, texts, _ = play(f"engage() run(9) {change} run(1) world.mode = 4 world.signal = true run(9)")
    assert commands == ["rates"] * 10 + last
    assert texts[-1].startswith("hilkit: let go")
    assert reason in texts[-1]


@pytest.mark.parametrize(
    ("each_tick", "reason"),
    [
        ("world.position[3] = -5 - 0.4 * i", "too far"),
        ("world.attitude = {math.cos(0.01 * i), 0, 0, math.sin(0.01 * i)}", "turned too far"),
        ("world.parameters.GUID_TIMEOUT = 3", "GUID_TIMEOUT"),
    ],
)
def test_it_lets_go_of_a_slow_departure(play, each_tick, reason):
    commands, texts, lines = play(f"engage() for i = 1, 60 do {each_tick} run(1) end")
    assert commands[-3:] == ["rates", "level", "stop"]
    assert reason in texts[-1]
    assert max(abs(float(rate)) for line in lines if line[0] == "rates" for rate in line[1:4]) < 115


def test_it_lets_go_when_ardupilot_refuses_a_command(play):
    commands, texts, _ = play("engage() world.accepts = false run(9)")
    assert commands == ["rates", "rates", "level", "stop"]
    assert texts[-1] == "hilkit: let go: the command was refused"


def test_it_engages_again_afresh(play):
    _, _, lines = play("engage() world.position[1] = 10.3 run(5) engage()")
    sent = [line for line in lines if line[0] == "rates"]
    assert sent[0] == sent[-1] != sent[-2]


def test_a_changed_weight_stops_it_at_start(play, tmp_path):
    script = export_policy(load_policy("baseline"), "lua", tmp_path).files[0]
    script.write_text(script.read_text().replace("0.0367 *", "0.0368 *"))
    assert play("engage() run(5)", script)[:2] == ([], ["hilkit: self-test failed, stopped"])


NETWORKS = [
    *(random_network(seed, 200) for seed in range(4)),
    *(dense_network([2, 90], activation=activation) for activation in Activation),
    dense_network([2, 170, 1], activation=Activation.RELU),
    dense_network([64]),
]


@pytest.mark.parametrize("network", NETWORKS)
def test_the_script_keeps_within_ardupilots_limits(play, need, network, tmp_path):
    export = export_policy(Policy.from_network(network, "any"), "lua", tmp_path)
    listing = subprocess.check_output([need("luac5.3"), "-l", "-p", export.files[0]], text=True)
    assert max(map(int, re.findall(r"(\d+) locals", listing))) <= 100  # half of what plain Lua allows
    commands, _, lines = play("engage() run(12)", export.files[0])
    assert commands == ["rates"] * 13
    assert 0.7 < int(lines[-1][1]) / export.manifest["ardupilot"]["instructions_per_tick"] <= 1


def test_a_network_within_the_instruction_budget_but_beyond_the_heap_is_refused(tmp_path):
    policy = Policy.from_network(dense_network([36, 36], activation=Activation.RELU), "wide")
    with pytest.raises(InputError, match="kB of heap"):
        export_policy(policy, "lua", tmp_path)


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_policies_fit_a_mid_size_boards_heap(name, tmp_path):
    assert export_policy(load_policy(name), "lua", tmp_path).manifest["ardupilot"]["heap_kilobytes"] <= 100
