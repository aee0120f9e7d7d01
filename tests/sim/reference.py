"""The benchmark's equations, slowly, on SciPy's rotations. It shares no code with the kernel."""

import numpy as np
from scipy.spatial.transform import Rotation


def reference_flight(model, actions):
    """The observations after each action, without gusts."""
    position, velocity, rates, attitude = np.zeros(3), np.zeros(3), np.zeros(3), Rotation.identity()
    offsets = [model.aileron_offset, model.elevator_offset, model.rudder_offset, model.collective_offset]
    observations = []
    for index in range(10 * len(actions)):
        time, source = index / 100, (index - round(model.latency * 100)) // 10
        action = np.clip(actions[source], -1, 1) if source >= 0 else np.array([0, 0, 0, 0.2327])
        a, e, r, c = np.sign(action) * np.maximum(np.abs(action) - model.dead_band, 0) - offsets
        a, e = a + model.cyclic_coupling * e, e - model.cyclic_coupling * a
        wind = [
            getattr(model, name)
            + getattr(model, f"{name}_amplitude")
            * np.sin(
                2 * np.pi * (getattr(model, f"{name}_frequency") * time + getattr(model, f"{name}_phase"))
            )
            + getattr(model, f"{name}_step") * (time >= model.wind_step_time)
            for name in ("wind_u", "wind_v")
        ]
        lift = model.collective_gain * (1 - model.lift_loss * (time >= model.lift_loss_time))
        position = position + 0.01 * velocity
        (u, v, w), (wind_u, wind_v, _) = attitude.inv().apply([velocity, [*wind, 0]])
        force = [
            -model.u_drag * (u + wind_u),
            -model.v_drag * (v + wind_v) + model.side_thrust,
            -model.w_drag * w + lift * c,
        ]
        velocity = velocity + 0.01 * (attitude.apply(force) + np.array([0, 0, 9.81]))
        attitude = attitude * Rotation.from_rotvec(0.01 * rates)
        torque = np.array([model.aileron_gain * a, model.elevator_gain * e, model.rudder_gain * r])
        rates = rates + 0.01 * (torque - rates * [model.p_drag, model.q_drag, model.r_drag])
        if index % 10 == 9:
            seen = attitude.inv().apply([velocity, position]).ravel()
            observations.append([*seen, *rates, *attitude.as_quat(canonical=True)[:3]])
    return np.array(observations)
