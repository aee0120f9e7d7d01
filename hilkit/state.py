"""The layout of observations and actions, the frames, the limits and the reward.

The world frame is north-east-down and the body frame forward-right-down. Quaternions are (x, y, z, w)
and rotate body vectors into the world. Positive elevator pitches the nose down.
"""

import math
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

Array: TypeAlias = NDArray[Any]

PERIOD = 0.1  # s between control steps
EPISODE_STEPS = 6000
GRAVITY = 9.81  # m/s²

# Body velocity, the offset from the target in the body frame, body rates, and the attitude
# quaternion's vector part, which holds half angles.
OBSERVATIONS = ("u", "v", "w", "x", "y", "z", "p", "q", "r", "qx", "qy", "qz")
OBSERVATION_UNITS = ("m/s",) * 3 + ("m",) * 3 + ("rad/s",) * 3 + ("1",) * 3
ACTIONS = ("aileron", "elevator", "rudder", "collective")  # each within ±1
HOVER_ACTION = (0.0, 0.0, 0.0, 0.2327)  # the `last_action` of a flight's first tick

SPEED_LIMIT = 5.0  # m/s along each world axis
POSITION_LIMIT = 20.0  # m along each world axis
RATE_LIMIT = 4 * math.pi  # rad/s about each body axis
MIN_QW = math.cos(math.radians(15))  # the attitude stays within 30° of the target's
OBSERVATION_LIMITS = (SPEED_LIMIT,) * 3 + (POSITION_LIMIT,) * 3 + (RATE_LIMIT,) * 3 + (1.0,) * 3

# A crash costs this for every step that the episode had left.
CRASH_STEP_COST = 3 * (POSITION_LIMIT**2 + SPEED_LIMIT**2 + RATE_LIMIT**2) + 1 - MIN_QW**2

# Multiplying by a quaternion from the left is multiplying by this matrix of its parts.
_PRODUCT_ORDER = np.array([[3, 2, 1, 0], [2, 3, 0, 1], [1, 0, 3, 2], [0, 1, 2, 3]])
_PRODUCT_SIGNS = np.array([[1, -1, 1, 1], [1, 1, -1, 1], [-1, 1, 1, 1], [-1, -1, -1, 1]], float)


def reward(observation: ArrayLike) -> Any:
    """Minus the sum of squares along the last axis."""
    return -np.square(observation).sum(axis=-1)


def multiply(first: ArrayLike, second: ArrayLike) -> Array:
    """The product of quaternions [..., 4]."""
    matrix = np.asarray(first, float)[..., _PRODUCT_ORDER] * _PRODUCT_SIGNS
    return (matrix @ np.asarray(second, float)[..., None])[..., 0]


def conjugate(attitude: ArrayLike) -> Array:
    return np.asarray(attitude, float) * (-1.0, -1.0, -1.0, 1.0)


def to_world(attitude: ArrayLike, vector: ArrayLike) -> Array:
    """Rotate body vectors [..., 3] into the world by attitudes [..., 4]."""
    vector = np.asarray(vector, float)
    pure = np.concatenate([vector, np.zeros_like(vector[..., :1])], axis=-1)
    return multiply(multiply(attitude, pure), conjugate(attitude))[..., :3]


def to_body(attitude: ArrayLike, vector: ArrayLike) -> Array:
    return to_world(conjugate(attitude), vector)


def heading_of(attitude: ArrayLike) -> Any:
    """Yaw in rad, clockwise from north."""
    x, y, z, w = np.moveaxis(np.asarray(attitude, float), -1, 0)
    return np.arctan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))


def attitude_of(observation: ArrayLike) -> Array:
    """The whole quaternion [..., 4] of observations [..., 12]."""
    vector = np.asarray(observation, float)[..., 9:12]
    scalar = np.sqrt(np.maximum(0.0, 1 - np.square(vector).sum(axis=-1, keepdims=True)))
    return np.concatenate([vector, scalar], axis=-1)


def observe(
    offset: ArrayLike, velocity: ArrayLike, rates: ArrayLike, attitude: ArrayLike, heading: ArrayLike = 0.0
) -> Array:
    """Unclipped observations [..., 12] of an autopilot's state.

    `offset` is the position minus the target and `velocity` the velocity, both north-east-down;
    `heading` is the target's, in rad.
    """
    half = np.asarray(heading, float) / 2
    unturn = np.stack([np.zeros_like(half), np.zeros_like(half), -np.sin(half), np.cos(half)], axis=-1)
    relative = multiply(unturn, attitude)
    vector = relative[..., :3] * np.where(relative[..., 3:] < 0, -1.0, 1.0)
    parts = [to_body(attitude, velocity), to_body(attitude, offset), np.asarray(rates, float), vector]
    return np.concatenate(parts, axis=-1)
