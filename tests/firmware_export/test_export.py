import csv
import hashlib
import json
import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx.reference import ReferenceEvaluator

from hilkit.firmware_export import export
from hilkit.firmware_export.export import export_policy
from hilkit.policy.baseline import baseline_network
from hilkit.policy.info import Passed, PolicyInfo
from hilkit.policy.network import Activation
from hilkit.policy.policy import Policy, load_policy
from tests.foreign import CONVERTIBLE, WITH_ELU, onnx_file
from tests.networks import dense_network

FORMATS = ["onnx", "c", "lua"]


def files():
    return sorted(str(path) for path in Path().rglob("*"))


@pytest.mark.parametrize("kind", FORMATS)
def test_the_manifest_and_vectors_describe_what_was_written(hilkit, kind):
    run = hilkit("export", "baseline", "--format", kind, "-o", "out", "--json")
    assert run.status == 0
    assert sorted(run.json["files"]) == files()[1:]
    manifest = json.loads(Path(f"out/baseline.{kind}.manifest.json").read_text())
    for name, about in manifest["files"].items():
        assert hashlib.sha256(Path("out", name).read_bytes()).hexdigest() == about["sha256"]
    assert manifest["control_period"] == 0.1
    assert manifest["size"]["weights"] == 11
    assert manifest["operations_per_step"] == {"multiplications": 9, "additions": 7}
    with open(f"out/baseline.{kind}.vectors.csv") as file:
        rows = [{name: float(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    assert list(rows[0])[:12] == [signal["name"] for signal in manifest["observations"]]
    assert {row["collective"] for row in rows} & {-1, 1}
    for row in rows:
        collective = np.clip(0.23 + 0.1348 * row["w"] + 0.0513 * row["z"], -1, 1)
        assert (row["collective"], row["tolerance"]) == (pytest.approx(collective, abs=1e-6), 1e-5)


@pytest.mark.parametrize("name", CONVERTIBLE)
def test_a_file_from_elsewhere_comes_out_in_our_form(hilkit, name):
    Path("theirs.onnx").write_bytes(CONVERTIBLE[name])
    assert hilkit("export", "theirs.onnx", "-o", "ours.onnx").status == 0
    model = onnx.load("ours.onnx")
    assert (model.ir_version, [(item.domain, item.version) for item in model.opset_import]) == (8, [("", 17)])
    feed = {
        item.name: np.full((3, item.type.tensor_type.shape.dim[1].dim_value), 9, "f")
        for item in model.graph.input
    }
    (action,) = ReferenceEvaluator(model).run(["action"], feed)
    assert action.shape == (3, 4)
    assert abs(action).max() <= 1


def test_our_own_file_ships_as_it_was_flown(hilkit):
    assert hilkit("export", "precise", "--format", "onnx").status == 0
    assert Path("precise.onnx").read_bytes() == load_policy("precise").onnx


@pytest.mark.parametrize("kind", FORMATS)
@pytest.mark.parametrize("activation", [Activation.TANH, Activation.SIGMOID])
def test_rounding_in_a_network_of_large_weights_is_not_taken_for_a_fault(kind, activation, tmp_path):
    network = dense_network([20, 20], activation=activation)
    policy = Policy.from_network(network.with_weights(20 * network.weights), "large")
    vectors = export_policy(policy, kind, tmp_path).files[-2]
    assert 1e-5 < np.loadtxt(vectors, delimiter=",", skiprows=1)[:, -1].max() < 0.01


def test_precision_lost_in_conversion_is_not_taken_for_rounding(hilkit):
    body = "a = MatMul(obs, w) b = Add(a, far) c = Mul(a, near) action = Mul(b, c)"
    Path("uneven.onnx").write_bytes(onnx_file(body, w=(12, 4), far=2e3, near=1e-4))
    done = hilkit("export", "uneven.onnx", "-o", "out")
    assert (done.status, files()) == (1, ["uneven.onnx"])


def test_our_own_file_in_a_newer_opset_is_written_anew(tmp_path):
    newer = onnx.version_converter.convert_version(onnx.load_from_string(load_policy("robust").onnx), 21)
    written = export_policy(Policy.from_bytes(newer.SerializeToString(), "newer"), "onnx", tmp_path).files[0]
    assert onnx.load(written).opset_import[0].version == 17


def test_names_follow_the_output(hilkit):
    assert hilkit("export", "baseline").status == 0
    assert hilkit("export", "baseline", "-o", "a/My hover.h").status == 0
    assert {"baseline.onnx", "a/My hover.c", "a/My_hover.h"} <= set(files())
    assert "int my_hover_step(" in Path("a/My_hover.h").read_text()
    assert hilkit("export", "baseline", "--format", "c", "-o", "x.lua").refused("end it in .c")
    assert hilkit("export", "baseline", "--format", "c", "-o", "baseline.onnx/x").refused(
        "not a writable folder"
    )


def test_only_a_named_file_or_an_untouched_export_is_replaced(hilkit):
    Path("policy.c").write_text("named")
    for name in ("baseline", "robust"):
        assert hilkit("export", name, "-o", "policy.c").status == 0
        assert name in Path("policy.h").read_text()
    Path("policy.h").write_text("edited")
    before = Path("policy.c").read_text()
    assert hilkit("export", "baseline", "-o", "policy.c").refused("policy.h exists")
    assert (Path("policy.h").read_text(), Path("policy.c").read_text()) == ("edited", before)

    Path("theirs.onnx").write_bytes(CONVERTIBLE["pytorch"])
    assert hilkit("export", "theirs.onnx").refused("theirs.onnx exists")


@pytest.mark.parametrize("kind", FORMATS)
def test_an_unsupported_operator_is_named_and_nothing_is_left(hilkit, kind):
    Path("elu.onnx").write_bytes(WITH_ELU)
    assert hilkit("export", "elu.onnx", "--format", kind, "-o", "new/folder").refused("operator Elu")
    assert files() == ["elu.onnx"]


def test_lua_refuses_a_network_beyond_the_instruction_budget(hilkit):
    Policy.from_network(dense_network([128]), "wide").save("wide.onnx")
    assert hilkit("export", "wide.onnx", "--format", "lua").refused("budget is 10,000")
    assert files() == ["wide.onnx"]


def test_code_that_computes_something_else_is_caught(hilkit, need, monkeypatch):
    need("cc")
    write_c = export.write_c
    monkeypatch.setattr(
        export, "write_c", lambda *a: [text.replace("0.7904f", "0.79f") for text in write_c(*a)]
    )
    run = hilkit("export", "baseline", "--format", "c", "-o", "out")
    assert (run.status, files()) == (1, [])
    assert "self-test failed" in run.err


def test_a_full_disk_leaves_nothing_behind(hilkit, monkeypatch):
    write_bytes = Path.write_bytes

    def failing(path, content):
        if "manifest" in path.name:
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(Path, "write_bytes", failing)
    assert hilkit("export", "baseline", "-o", "new/folder").refused("No space left")
    assert files() == []


@pytest.mark.parametrize("kind", ["c", "lua"])
def test_without_a_tool_it_says_that_the_code_was_not_run(hilkit, monkeypatch, kind):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("CC", raising=False)
    run = hilkit("export", "baseline", "--format", kind, "--json")
    assert (run.status, run.json["manifest"]["verification"]["run_by"]) == (0, [])
    assert "NOT run" in run.err


HOSTILE = [
    "*/ int oops; /*",
    'a"\nos.exit(3)--',
    "]] error() --[[",
    "x??/",
    "$name\\",
    "-o é\r\n#error",
    "int",
    "9",
]


@pytest.mark.parametrize("kind", ["c", "lua"])
def test_names_cannot_alter_the_code(kind, tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")  # only the text matters here, so skip the compilers

    def code(text, folder):
        info = PolicyInfo(text, (Passed(text, 0.2, 1, -1.0),))
        written = export_policy(
            Policy.from_network(baseline_network(), text, info), kind, folder / f"p.{kind}"
        )
        assert written.manifest["policy"]["name"] == text
        return [path.read_text().split("\n", 1) for path in written.files[:-2]]

    plain = code("plain", tmp_path)
    for text in HOSTILE:
        for (first_line, rest), (_, expected) in zip(code(text, tmp_path), plain, strict=True):
            assert re.match(r'(/\*|--) The policy "[\w.+-]+"[\w ,.]+(\*/)?$', first_line, re.ASCII)
            assert rest == expected


@pytest.mark.parametrize("text", HOSTILE)
def test_any_file_name_gives_c_that_compiles(text, need, tmp_path):
    need("cc")
    policy = replace(load_policy("baseline"), name=text)
    written = export_policy(policy, "c", tmp_path / f"{text.replace('/', '')}.c")
    assert written.manifest["verification"]["run_by"]
    assert {path.parent for path in written.files} == {tmp_path}
