from pathlib import Path

import pytest
import tomli_w
from hypothesis import given
from hypothesis import strategies as st

from hilkit.campaign.study_file import load_study
from hilkit.errors import InputError

FLIES = 'policies = ["baseline"]\n'


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (FLIES + "epsiodes = 3", "no key 'epsiodes'; did you mean episodes?"),
        (FLIES + "wind = [3, -2]", "did you mean winds?"),
        (FLIES + "winds = [3, -2]", "winds: 3 is not a wind [u, v]"),
        (FLIES + "winds = [[3, nan]]", "winds: nan"),
        (FLIES + "winds = [[3, 1], [3.0, 1]]", "winds: it lists [3.0, 1] twice"),
        (FLIES + "winds = []", "winds: it lists 0 items"),
        (FLIES + "latencies = [100]", "latencies: latency is 100, but must be from 0 to 0.5 s"),
        (FLIES + 'episodes = "ten"', "episodes: 'ten' is not a whole number"),
        (FLIES + "episodes = true", "episodes: True"),
        (FLIES + "episodes = 0", "episodes is 0"),
        (FLIES + "aircraft = 2.5", "aircraft: 2.5"),
        (FLIES + "aircraft = 1e6\nepisodes = 1000", "seeds × aircraft × episodes"),
        (FLIES + "seeds = [-1]", "seeds"),
        (FLIES + "seeds = 1e12", "seeds: "),
        (FLIES + 'vehicles = ["ruogh"]', "vehicles: 'ruogh' is not a vehicle file or one of tempest"),
        (FLIES + 'vehicles = ["gone.toml"]', "vehicles: cannot read the vehicle file gone.toml"),
        (FLIES + "format = 2", "format 2"),
        (FLIES + "name = 3", "name: 3"),
        (FLIES + "oops", "not TOML"),
        ('policies = ["robsut"]', "policies: 'robsut' is not an ONNX file or one of baseline"),
        ("aircraft = 3", "needs policies or strategies"),
        ('strategies = ["compleet"]', "strategies: adapt: 'compleet' is not one of"),
        ('strategies = ["complete"]\naircraft = 1e6', "the number of pieces"),
        ('[[strategy]]\nadapt = "wind"', "did you mean strategies?"),
        ('[[strategies]]\nadapt = "wind"\noneshot = true', "did you mean one_shot?"),
        ('[[strategies]]\nadapt = "wind"\nseeds = 2', "seeds belongs at the top"),
        ('[[strategies]]\nadapt = "eant"\none_shot = true', "one_shot has no meaning"),
        ('[[strategies]]\npolicy = "robust"', "needs the key adapt"),
        ('strategies = ["wind", {adapt = "wind", policy = "baseline"}]', "are called 'adapt wind'"),
    ],
)
def test_a_mistyped_file_is_refused_before_any_work(hilkit, text, cause):
    Path("study.toml").write_text(text)
    run = hilkit("campaign", "study.toml", "-o", "out")
    assert run.refused(cause), run.err
    assert not Path("out").exists()


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["kopejan"], "one of koppejan, envelope, mountain-car"),
        (["gone.toml"], "cannot read the campaign file"),
        (["koppejan", "--policy", "robust"], "only the envelope"),
        (["mountain-car", "--seed", "1"], "fixed seeds"),
        (["envelope", "--cluster", "http://127.0.0.1:8787/status"], "not a Dask scheduler's address"),
        (["envelope", "--cluster", ""], "not a Dask scheduler's address"),
        (["envelope", "--cluster", "127.0.0.1"], "not a Dask scheduler's address"),
    ],
)
def test_a_mistyped_command_is_refused(hilkit, arguments, cause):
    run = hilkit("campaign", *arguments, "-o", "out")
    assert run.refused(cause), run.err
    assert not Path("out").exists()


def test_a_file_from_windows_means_the_same(tmp_path):
    text = 'policies = "baseline"\r\nseeds = 2\r\naircraft = 1e3\r\n'
    (tmp_path / "study.toml").write_bytes(text.encode("utf-8-sig"))
    study = load_study(tmp_path / "study.toml")
    assert (study.name, [*study.contenders], study.seeds, study.aircraft) == (
        "study",
        ["baseline"],
        [0, 1],
        1000,
    )


LEAVES = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text(max_size=6) | st.dates()
VALUES = st.recursive(
    LEAVES, lambda inner: st.lists(inner) | st.dictionaries(st.just("adapt"), inner), max_leaves=5
)


@pytest.mark.parametrize("key", ["vehicles", "winds", "latencies", "strategies", "seeds", "episodes", "name"])
@given(value=VALUES)
def test_any_value_is_taken_or_refused_by_its_key(tmp_path_factory, key, value):
    path = tmp_path_factory.getbasetemp() / "any.toml"
    path.write_text(tomli_w.dumps({"policies": ["baseline"], key: value}), "utf-8")
    try:
        assert load_study(path).conditions()
    except InputError as error:
        assert key in str(error)
