import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hilkit import state


def test_frames_agree_with_scipy():
    random = np.random.default_rng(0)
    first, second = (Rotation.from_quat(random.normal(size=(20, 4))) for _ in range(2))
    vectors = random.normal(size=(20, 3))
    np.testing.assert_allclose(state.to_world(first.as_quat(), vectors), first.apply(vectors))
    np.testing.assert_allclose(state.to_body(first.as_quat(), vectors), first.inv().apply(vectors))
    product = Rotation.from_quat(state.multiply(first.as_quat(), second.as_quat()))
    assert (product.inv() * first * second).magnitude().max() < 1e-12
    np.testing.assert_allclose(state.heading_of(first.as_quat()), first.as_euler("ZYX")[:, 0])


@pytest.mark.parametrize("sign", [1, -1])
def test_heading_east_and_moving_east_is_forward(sign):
    attitude = sign * Rotation.from_euler("ZYX", [np.pi / 2 + 0.0, 0, 0.1]).as_quat()
    observation = state.observe((0, 2, 0), (0, 1, 0), (0, 0, 0), attitude, heading=np.pi / 2)
    np.testing.assert_allclose(observation, [1, 0, 0, 2, 0, 0, 0, 0, 0, np.sin(0.05), 0, 0], atol=1e-12)
