import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.errors import InputError
from hilkit.sim.conditions import ROUGH
from hilkit.sim.vehicle import TEMPEST, VehicleModel
from hilkit.sim.vehicle_file import load_vehicle, save_vehicle


def test_the_example_files_fly(root, hilkit):
    assert load_vehicle(root / "sim/vehicles/tempest.toml") == TEMPEST
    for path in (root / "sim/vehicles").glob("*.toml"):
        result = hilkit("evaluate", "robust", "--vehicle", path, "--episodes", 32, "--json").json
        assert result["crashes"] == 0
        assert -400 < result["mean_return"] < -100


def test_a_file_of_format_1_opens(data):
    model = load_vehicle(data / "vehicle_format_1.toml")
    assert (model.name, model.p_drag, model.wind_u, model.r_drag) == ("stored", 11.5, 3.0, 7.0)
    assert (model.assumed, model.uncertainty) == (("r_drag",), {"latency": (0.02, 0.06)})


@given(name=st.text(), note=st.text(), drag=st.floats(0, 100))
def test_a_saved_model_opens_the_same_whatever_its_text(tmp_path_factory, name, note, drag):
    path = tmp_path_factory.mktemp("vehicle") / "saved.toml"
    model = VehicleModel(q_drag=drag, name=name, uncertainty={"wind_u": (-1, 2)}, assumed=("q_drag",))
    save_vehicle(model, path, [note, "\n[wind]\nwind_v = 9"])
    assert load_vehicle(path) == model


def test_named_conditions_can_be_saved(tmp_path):
    save_vehicle(ROUGH, tmp_path / "rough.toml")
    assert load_vehicle(tmp_path / "rough.toml") == ROUGH


def test_a_file_as_windows_saves_it_and_in_other_letter_case(tmp_path):
    (tmp_path / "mine.toml").write_bytes(b"\xef\xbb\xbf[Constants]\r\n\r\nP_Drag = 11\r\n")
    assert load_vehicle(tmp_path / "mine.toml") == VehicleModel(p_drag=11, name="mine")


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "sets no parameter"),
        ("[constants]\np_drg = 3", "did you mean p_drag"),
        ("[constant]\np_drag = 3", "did you mean constants"),
        ("p_drag = 3", r"belongs under \[constants\]"),
        ("[wind]\np_drag = 3", r"belongs under \[constants\]"),
        ("[constants]\np_drag = nan", "p_drag is nan"),
        ("[constants]\np_drag = inf", "finite number"),
        ("[constants]\np_drag = -1", "from 0 to 100"),
        ("[constants]\np_drag = '3'", "finite number"),
        ("[constants]\np_drag = true", "finite number"),
        ("[constants]\np_drag = 12,78", "line 2"),
        ("[servos]\nlatency = 80", "from 0 to 0.5 s"),
        ("[uncertainty]\nlatency = 0.1", r"\[low, high\]"),
        ("[uncertainty]\nlatency = [0.2, 0.1]", "backwards"),
        ("[wind]\nwind_u = 4\n[uncertainty]\nwind_u = [1, 2]", "outside its uncertainty"),
        ("[wind]\nwind_u = 4\n[assumed]\nwind_u = 1", "both"),
        ("format = 2", "format 2"),
        ("wind = 3", "must be a section"),
        ("a = " + "[" * 5000, "not TOML"),
    ],
)
def test_a_bad_file_names_its_fault(tmp_path, text, cause):
    (tmp_path / "bad.toml").write_text(text)
    with pytest.raises(InputError, match=cause):
        load_vehicle(tmp_path / "bad.toml")
