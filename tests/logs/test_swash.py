import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hilkit.errors import InputError
from hilkit.logs.swash import ardupilot_mixer, px4_mixer, px4_pwm_mixer

ACTIONS = st.lists(st.floats(-0.25, 0.25), min_size=4, max_size=4)


def test_outputs_recorded_from_the_stacks():
    assert ardupilot_mixer({}).unmix([1564, 1557, 1553, 1500]) == pytest.approx(
        [0.009, -0.011, 0, 0.232], abs=1e-3
    )
    outputs = [1.0, -0.004, 0.304, 0.404, 0.14]
    assert px4_mixer({}).unmix(outputs) == pytest.approx([-0.205, -0.018, -0.004, 0.286], abs=1e-3)
    assert ardupilot_mixer({"H_SW_TYPE": 1}).mix([0.2, 0.2, 0.2, 0.2]) == pytest.approx(
        [1590, 1410, 1550, 1600]
    )


def test_a_collective_step_on_reversed_and_moved_servos_is_no_cyclic():
    parameters = {"SERVO2_REVERSED": 1, "SERVO2_TRIM": 1480, "SERVO1_FUNCTION": 35, "SERVO3_FUNCTION": 33}
    assert ardupilot_mixer(parameters).unmix([1600, 1380, 1600, 1500]) == pytest.approx([0, 0, 0, 0.4])
    banks = {f"PWM_MAIN_FUNC{n}": 200 + n for n in range(1, 5)} | {"PWM_MAIN_REV": 0b100}
    assert px4_pwm_mixer(banks).unmix([1500, 1700, 1300, 1700]) == pytest.approx([0, 0, 0, 0.4])
    assert px4_pwm_mixer({}) is None


@given(ACTIONS, st.integers(0, 5), st.lists(st.booleans(), min_size=4, max_size=4))
def test_ardupilot_unmixes_what_it_mixes(action, kind, switches):
    names = ("H_SW_LIN_SVO", "H_SW_COL_DIR", "SERVO1_REVERSED", "SERVO4_REVERSED")
    parameters = {"H_SW_TYPE": kind, "H_SW_H3_PHANG": 10, "SERVO4_TRIM": 1420, "H_COL_MIN": 1320}
    mixer = ardupilot_mixer(parameters | dict(zip(names, switches, strict=True)))
    np.testing.assert_allclose(mixer.unmix(mixer.mix(action)), action, atol=1e-9)


@given(ACTIONS, st.sampled_from([0, 50]), st.booleans())
def test_px4_unmixes_what_it_mixes(action, throw, anticlockwise):
    mixer = px4_mixer({"CA_MAX_SVO_THROW": throw, "CA_HELI_YAW_CCW": anticlockwise, "CA_SV_CS1_TRIM": 0.05})
    np.testing.assert_allclose(mixer.unmix(mixer.mix(action)), action, atol=1e-9)


def test_impossible_geometry_is_refused():
    with pytest.raises(InputError, match="four separate controls"):
        px4_mixer({"CA_SP0_ANG1": 0})
