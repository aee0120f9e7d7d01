"""The one physics as an autopilot needs it: on the ground at first, with a rotor to run up and an IMU."""

import math
from collections import deque

import numpy as np
from numpy.typing import ArrayLike

from hilkit.kernel.jit import compiled, inline
from hilkit.kernel.vectors import Vector, dot, scaled
from hilkit.mavlink.motion import Motion, load_kernel
from hilkit.sim.conditions import draw_episodes, model_of
from hilkit.sim.fleet import Fleet
from hilkit.sim.physics import Body, body_axes, load_body, normalised, store_body, turned
from hilkit.sim.predict import advance, next_gusts, parameter_vector
from hilkit.sim.vehicle import VehicleModel
from hilkit.state import GRAVITY, HOVER_ACTION, PERIOD, Array

# The rows of `Airframe.state`, after the 13 of a Body.
POSITION, VELOCITY, RATES, ATTITUDE = slice(0, 3), slice(3, 6), slice(6, 9), slice(9, 13)
GYRO, ACCELEROMETER, COMPASS = 13, 16, 19  # three each, with noise: rad/s, m/s² and gauss
ROTOR = 22  # its speed, from 0 to 1
ROTOR_ON, TURNTABLE, GROUND_LEVEL, GROUNDED, WRECKED = range(23, 28)
SCALED_ACTION = 28  # four, of scratch
_ROWS = 32

RUN_UP, RUN_DOWN = 2.0, 5.0  # s for the rotor
HARD_LANDING = 2.5  # m/s downwards, beyond which the airframe is wrecked
_TIPPED = math.cos(math.radians(45))
_SKID_LAG = 0.05  # s in which the skids stop the airframe; a dead stop would saturate an accelerometer
_SETTLING = 5.0  # 1/s at which it comes level on them
EARTH_FIELD = (0.2153, 0.0122, 0.4294)  # gauss, at PX4's default home
# PX4 takes sensors without noise to be stuck.
_NOISE = np.repeat([0.002, 0.02, 0.002], 3)  # gyro, accelerometer, compass
_NOISE_BATCH = 4096


@inline
def _on_skids(body: Body, turntable: float, dt: float) -> Body:
    (north, east, below), velocity = body.position, body.velocity
    forward, right, _ = body_axes(body.attitude)
    position = (north + dt * velocity[0], east + dt * velocity[1], below + dt * velocity[2])
    share = dt / _SKID_LAG
    p, q, r = body.rates
    wanted = (-_SETTLING * right[2], _SETTLING * forward[2], turntable)
    rates = (p + share * (wanted[0] - p), q + share * (wanted[1] - q), r + share * (wanted[2] - r))
    return Body(position, scaled(1 - share, velocity), rates, turned(body.attitude, body.rates, dt))


@inline
def _sense(state: Array, row: int, axes: tuple[Vector, Vector, Vector], world: Vector, noise: Array) -> None:
    for axis, direction in enumerate(axes):
        state[row + axis] = dot(direction, world) + noise[row + axis - GYRO]


@compiled
def _step(
    parameters: Array,
    state: Array,
    action: Array,
    gusts: Array,
    noise: Array,
    index: int,
    time: float,
    dt: float,
) -> None:
    turning = state[ROTOR_ON] > 0 and state[WRECKED] == 0
    state[ROTOR] = min(max(state[ROTOR] + (dt / RUN_UP if turning else -dt / RUN_DOWN), 0.0), 1.0)
    for axis in range(4):  # lift and control moments go with the square of the rotor's speed
        state[SCALED_ACTION + axis] = state[ROTOR] ** 2 * min(max(action[axis], -1.0), 1.0)

    before = load_body(state, 0)
    after = advance(parameters, before, state[SCALED_ACTION:], gusts, time, dt)
    sinking = before.velocity[2]
    lifting = after.velocity[2] < sinking < 0.01 and state[WRECKED] == 0
    grounded = before.position[2] >= state[GROUND_LEVEL] and not lifting
    if grounded:
        if sinking > HARD_LANDING or body_axes(before.attitude)[2][2] < _TIPPED:
            state[WRECKED] = 1
        after = _on_skids(before, state[TURNTABLE], dt)
    state[GROUNDED] = grounded
    store_body(state, 0, Body(after.position, after.velocity, after.rates, normalised(after.attitude)))

    old, new, axes = before.velocity, after.velocity, body_axes(after.attitude)
    force = ((new[0] - old[0]) / dt, (new[1] - old[1]) / dt, (new[2] - old[2]) / dt - GRAVITY)
    for axis in range(3):
        state[GYRO + axis] = after.rates[axis] + noise[index, axis]
    _sense(state, ACCELEROMETER, axes, force, noise[index])
    _sense(state, COMPASS, axes, EARTH_FIELD, noise[index])


class Airframe:
    """One helicopter, drawn from a model's uncertainty. The ground is at z = 0 unless it starts `aloft`.

    A seed gives the vehicle and the gusts of `draw_episodes(model, 1, seed)`.
    """

    def __init__(self, model: VehicleModel, seed: int | None = None, *, aloft: bool = False) -> None:
        self.random = np.random.default_rng(seed)
        episode = draw_episodes(model, 1, self.random)
        self.model = model_of(episode[0])
        self._parameters = parameter_vector(self.model)
        self._first_block = Fleet(episode, np.float64).blocks[0]
        self._aloft = aloft
        self.state, self._gusts, self._action = np.zeros(_ROWS), np.zeros(6), np.zeros(4)
        self._in_transit: deque[tuple[float, Array]] = deque()
        self._noise, self._noise_used = np.zeros((0, 9)), 0
        self.restart()
        self.step(1e-3)  # compiles now, before any peer is kept waiting
        load_kernel()
        self.restart()

    def restart(self) -> None:
        """Back to the start: at rest and level at the origin."""
        self.time = 0.0
        self.state[:] = 0
        self.state[ATTITUDE] = 0, 0, 0, 1
        self.state[[ROTOR, ROTOR_ON]] = self._aloft
        self.state[GROUND_LEVEL], self.state[GROUNDED] = (math.inf, 0) if self._aloft else (0, 1)
        self._action[:] = HOVER_ACTION
        self._in_transit.clear()
        self.begin_episode()

    def begin_episode(self, at: float = 0.0) -> None:
        """Start the gusts afresh. Wind steps and faults count from `at` seconds after now."""
        self._block = self._first_block.copy()
        self._next_gusts, self._episode_start = self.time, self.time + at

    def command(self, action: ArrayLike) -> None:
        """Send the servos a command, which arrives after the model's latency."""
        if self.model.latency:
            self._in_transit.append((self.time + self.model.latency, np.array(action, float)))
        else:
            self._action[:] = action

    def step(self, dt: float) -> None:
        middle = self.time + dt / 2
        if middle > self._next_gusts:
            next_gusts(self._block, self._gusts)
            self._next_gusts += PERIOD
        while self._in_transit and self._in_transit[0][0] < middle:
            self._action[:] = self._in_transit.popleft()[1]
        if self._noise_used == len(self._noise):
            self._noise, self._noise_used = _NOISE * self.random.standard_normal((_NOISE_BATCH, 9)), 0
        time = max(self.time - self._episode_start, 0.0)
        _step(
            self._parameters, self.state, self._action, self._gusts, self._noise, self._noise_used, time, dt
        )
        self._noise_used += 1
        self.time += dt

    def motion(self) -> Motion:
        return Motion(self.state[:13].copy())

    @property
    def grounded(self) -> bool:
        return bool(self.state[GROUNDED])

    @property
    def wrecked(self) -> bool:
        return bool(self.state[WRECKED])
