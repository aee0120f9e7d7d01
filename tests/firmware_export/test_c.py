import ctypes
import subprocess

import numpy as np
import pytest

from hilkit.firmware_export.export import export_policy
from hilkit.firmware_export.verify import CORTEX_M4, CROSS_COMPILER, STRICT
from hilkit.policy.policy import load_policy, shipped_names
from hilkit.state import HOVER_ACTION, OBSERVATION_LIMITS, observe


def floats(values):
    return (ctypes.c_float * len(values))(*values)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    return export_policy(load_policy("robust"), "c", tmp_path_factory.mktemp("c") / "policy.c").files[0]


@pytest.fixture
def build(need, tmp_path):
    def library(source, *options):
        output = tmp_path / "policy.so"
        subprocess.run(
            [need("cc"), *STRICT, "-O2", "-fPIC", *options, "-c", source, "-o", f"{output}.o"], check=True
        )
        subprocess.run([need("cc"), "-shared", f"{output}.o", "-o", output], check=True)
        return ctypes.CDLL(str(output))

    return library


@pytest.mark.parametrize("name", shipped_names())
def test_shipped_policies_fit_a_cortex_m4_and_stand_alone(name, need, tmp_path):
    compiler = need(CROSS_COMPILER)
    export = export_policy(load_policy(name), "c", tmp_path)
    assert export.manifest["size"]["cortex_m4_flash_bytes"] < 8000
    assert export.manifest["size"]["cortex_m4_ram_bytes"] < 1000
    compiled = tmp_path / "policy.o"
    options = [*STRICT, *CORTEX_M4, "-Os", "-Wdouble-promotion", "-Wshadow", "-Wconversion", "-c"]
    subprocess.run([compiler, *options, export.files[0], "-o", compiled], check=True)
    listing = subprocess.check_output([need("arm-none-eabi-nm"), compiled], text=True)
    symbols = [line.split()[-2:] for line in listing.splitlines()]
    assert {symbol for kind, symbol in symbols if kind == "U"} <= {"memcpy", "memset"}
    assert not [symbol for kind, symbol in symbols if kind in "bBdDC"]  # no writable data
    assert {symbol for kind, symbol in symbols if kind == "T"} == {
        f"{name}_{function}" for function in ("init", "step", "observe", "self_test")
    }


def test_the_observation_is_hilkits_at_any_attitude_and_heading(source, build):
    library, random = build(source), np.random.default_rng(0)
    for _ in range(500):
        position, target, velocity, rates = random.normal(0, [[9], [9], [3], [6]], (4, 3))
        attitude = random.normal(size=4)
        attitude /= np.linalg.norm(attitude)
        heading, result = random.uniform(-10, 10), floats([0] * 12)
        estimate = floats([*position, *velocity, *np.roll(attitude, 1), *rates])
        library.policy_observe(estimate, floats([*target, heading]), result)
        limits = np.array(OBSERVATION_LIMITS)
        expected = np.clip(observe(position - target, velocity, rates, attitude, heading), -limits, limits)
        assert list(result) == pytest.approx(expected, abs=1e-5)


@pytest.mark.parametrize("options", [(), ("-ffast-math",)])
def test_a_bad_estimate_is_refused_and_changes_nothing(source, build, options):
    library = build(source, *options)
    assert library.policy_self_test() == 0
    state, action, observation = floats([0.5] * 64), floats(HOVER_ACTION), floats([0] * 12)
    for place in range(13):
        for bad in (np.nan, np.inf):
            estimate = floats([0, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0])
            estimate[place] = bad
            library.policy_observe(estimate, floats([0] * 4), observation)
            assert library.policy_step(state, observation, action, action) == 1
    assert (list(state), list(action)) == ([0.5] * 64, list(floats(HOVER_ACTION)))


def test_the_self_test_finds_a_changed_weight(build, tmp_path):
    source = export_policy(load_policy("baseline"), "c", tmp_path / "policy.c").files[0]
    source.write_text(source.read_text().replace("0.0367f", "0.0368f"))
    assert build(source).policy_self_test() > 0
