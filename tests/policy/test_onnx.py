import pickle

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from hilkit.errors import InputError, RunError
from hilkit.policy.baseline import baseline_network
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.policy import MAX_POLICY_BYTES, Policy, load_policy
from hilkit.policy.runner import PolicyRunner
from tests.foreign import CONVERTIBLE, DENSE, WITH_ELU, onnx_file
from tests.networks import dense_network, random_inputs, random_network, reference_step

BASELINE = Policy.from_network(baseline_network(), "baseline").onnx
LINEAR = "action = MatMul(obs, w)"


def run(policy, inputs, states):
    runner = PolicyRunner(policy, len(inputs))
    runner.state = states
    return np.hstack([runner.act_batch(inputs[:, :12], inputs[:, 12:]), runner.state])


def with_metadata(**entries):
    model = onnx.load_from_string(BASELINE)
    onnx.helper.set_model_props(model, {item.key: item.value for item in model.metadata_props} | entries)
    return model.SerializeToString()


def with_external_data():
    model = onnx.load_from_string(BASELINE)
    onnx.external_data_helper.set_external_data(model.graph.initializer[0], "weights.bin")
    return model.SerializeToString()


@pytest.mark.parametrize("seed", range(40))
def test_a_network_round_trips_without_growing(seed):
    network = random_network(seed)
    policy = Policy.from_bytes(Policy.from_network(network, "random").onnx, "random")
    onnx.checker.check_model(policy.onnx, full_check=True)
    inputs, states = random_inputs(seed, network.topology.states)
    expected = np.hstack(reference_step(network, inputs, states))
    assert run(policy, inputs, states) == pytest.approx(expected, abs=1e-5)
    assert np.hstack(reference_step(policy.network, inputs, states)) == pytest.approx(expected, abs=1e-5)
    assert len(policy.network.weights) <= np.count_nonzero(network.weights)
    assert len(policy.network.topology.activations) <= len(network.topology.activations)


def test_a_perceptron_takes_one_gemm_a_layer():
    model = onnx.load_from_string(Policy.from_network(dense_network([8, 8]), "dense").onnx)
    assert [node.op_type for node in model.graph.node] == ["Gemm", "Tanh", "Gemm", "Tanh", "Gemm", "Clip"]
    assert (model.ir_version, model.opset_import[0].version) == (8, 17)


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_networks_from_other_tools_convert(name):
    policy = Policy.from_bytes(CONVERTIBLE[name], name)
    inputs, states = random_inputs(0, policy.signature.states)
    converted = np.hstack(reference_step(policy.network, inputs, states))
    assert converted == pytest.approx(run(policy, inputs, states), abs=1e-5)
    assert np.ptp(converted, axis=0).min() > 0


@pytest.mark.parametrize("low", [-np.inf, -1e6, -1, 0, 1.5])
@pytest.mark.parametrize("high", [-1.5, 0, 2, 6, 1e4, np.inf])
def test_a_clip_with_a_far_bound_keeps_float32s_precision(low, high):
    body = "a = Gemm(obs, w1, b1) b = Clip(a, low, high) action = Gemm(b, w2, b2)"
    bounds = {"low": float(low), "high": float(high)}
    policy = Policy.from_bytes(onnx_file(body, **DENSE, **bounds), "clipped")
    inputs, states = random_inputs(0, 0)
    rewritten = Policy.from_network(policy.network, "ours")
    assert run(rewritten, inputs, states) == pytest.approx(run(policy, inputs, states), abs=1e-5)


def test_any_operator_flies_but_is_named_when_it_must_convert():
    policy = Policy.from_bytes(WITH_ELU, "elu")
    inputs, states = random_inputs(0, 0)
    (raw,) = ReferenceEvaluator(onnx.load_from_string(WITH_ELU)).run(None, {"obs": inputs[:, :12]})
    assert abs(raw).max() > 1
    assert run(policy, inputs, states) == pytest.approx(np.clip(raw, -1, 1), abs=1e-5)
    with pytest.raises(InputError, match="unsupported operator Elu"):
        _ = policy.network


def test_the_runner_carries_its_state_until_reset():
    policy = Policy.from_bytes(CONVERTIBLE["gated recurrent"], "gated")
    runner, state = PolicyRunner(policy), np.zeros((1, 6))
    inputs, _ = random_inputs(0, 0, count=5)
    actions = [runner.act(row[:12], row[12:]) for row in inputs]
    for row, action in zip(inputs, actions, strict=True):
        expected, state = reference_step(policy.network, row[None], state)
        assert action == pytest.approx(expected[0], abs=1e-5)
    runner.reset()
    assert (runner.act(inputs[0, :12], inputs[0, 12:]) == actions[0]).all()


def test_what_a_policy_passed_survives_its_file_and_a_pickle(tmp_path):
    info = PolicyInfo('by "hand"\né', (Passed("rough", 0.2, np.int64(4000), np.float32(-303.5)),))
    Policy.from_network(baseline_network(), "any", info).save(tmp_path / "mine.onnx")
    policy = pickle.loads(pickle.dumps(load_policy(tmp_path / "mine.onnx")))
    assert (policy.name, policy.info) == ("mine", info)


def test_a_stored_file_of_the_first_format_opens(data):
    action = PolicyRunner(load_policy(data / "policy_format_1.onnx")).act(np.eye(12)[5])
    assert action == pytest.approx([0.02, 0, 0, 0.23 + 0.0513])


REFUSED = {
    "empty": b"",
    "not an ONNX file": b"PK\x03\x04 a checkpoint",
    "Git LFS": b"version https://git-lfs.github.com/spec/v1\n",
    "larger than 16 MiB": bytes(MAX_POLICY_BYTES + 1),
    "control period is 0.02 s": with_metadata(control_period="0.02"),
    "control period 'nan'": with_metadata(control_period="nan"),
    "version 2 is newer": with_metadata(hilkit_format_version="2"),
    "action_order": with_metadata(action_order="elevator,aileron,rudder,collective"),
    "`passed`": with_metadata(passed="[[1]]"),
    "external data": with_external_data(),
    "'w' hold NaN": onnx_file(LINEAR, w=np.full((12, 4), np.nan)),
    "infinity": onnx_file(LINEAR, w=np.full((12, 4), np.inf)),
    r"\[N, 9\], not \[N, 12\]": onnx_file(LINEAR, "(float[N,9] obs) => (float[N,4] action)", w=(9, 4)),
    r"\[1, 3\], not \[N, 4\]": onnx_file(LINEAR, "(float[N,12] obs) => (float[N,M] action)", w=(12, 3)),
    r"\[8, 12\]": onnx_file(LINEAR, "(float[8,12] obs) => (float[8,4] action)", w=(12, 4)),
    "not float32": onnx_file(LINEAR, "(double[N,12] obs) => (double[N,4] action)", w=(12, 4)),
    "its inputs are 'obs', 'w'": onnx_file(LINEAR, "(float[N,12] obs, float[12,4] w) => (float[N,4] action)"),
    "next_state": onnx_file(LINEAR, "(float[N,12] obs, float[N,2] state) => (float[N,4] action)", w=(12, 4)),
    "onnxruntime cannot run it: .*Invented": onnx_file("action = Invented(obs)"),
    "too new; save it with opset 17": onnx_file(LINEAR, opset=99, w=(12, 4)),
    "onnxruntime cannot run it": onnx_file("action = MatMul(obs, w2)", **DENSE),
    "NaN or infinite at rest": onnx_file("a = MatMul(obs, w) action = Div(a, a)", w=(12, 4)),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_bad_file_is_refused_with_its_cause(cause, capfd):
    with pytest.raises(InputError, match=f"^cannot use the policy bad: .*{cause}"):
        Policy.from_bytes(REFUSED[cause], "bad")
    assert capfd.readouterr() == ("", "")


def test_a_step_that_never_ends_is_stopped(monkeypatch):
    def looping(turns):
        body = """m = ReduceMax<keepdims=0>(obs) k = Cast<to=7>(m) t = Mul(k, many) count = Add(t, turns)
            a = MatMul(obs, w) action = Loop(count, go, a) <body = turn (int64 i, bool on, float[N,4] x)
            => (bool again, float[N,4] y) { again = Identity(on) y = Tanh(x) }>"""
        return Policy.from_bytes(onnx_file(body, w=(12, 4), many=2**60, turns=turns, go=True), "endless")

    runner = PolicyRunner(looping(1))  # which loops for ever only away from the target
    monkeypatch.setattr("hilkit.policy.session.STEP_PATIENCE", 0.05)
    with pytest.raises(RunError, match="step was stopped"):
        runner.act(np.ones(12))
    with pytest.raises(InputError, match="step was stopped"):
        looping(2**60)


def test_an_aborted_runner_steps_no_more():
    runner = PolicyRunner(load_policy("baseline"))
    runner.abort()
    with pytest.raises(RunError):
        runner.act(np.zeros(12))


def test_a_file_cut_at_any_byte_is_refused():
    for length in range(1, len(BASELINE)):
        with pytest.raises(InputError, match="cut short"):
            Policy.from_bytes(BASELINE[:length], "cut")


def test_a_damaged_file_loads_or_is_refused_but_raises_nothing_else(capfd):
    random = np.random.default_rng(0)
    refused = 0
    for original in (BASELINE, CONVERTIBLE["slices and a skip"], CONVERTIBLE["gated recurrent"]):
        for _ in range(150):
            content = bytearray(original)
            content[random.integers(min(len(content), 700))] = random.integers(256)
            try:
                assert len(Policy.from_bytes(bytes(content), "damaged").network.topology.outputs) == 4
            except InputError:
                refused += 1
    assert refused > 100
    assert capfd.readouterr() == ("", "")


def test_an_unknown_name_lists_the_shipped_ones_and_a_path_is_always_a_file(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(InputError, match=r"no policy 'robsut'.*baseline"):
        load_policy("robsut")
    with pytest.raises(InputError, match="No such file"):
        load_policy("./baseline")
