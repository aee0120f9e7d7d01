"""Serves the Tempest to ArduPilot and acts as its pilot: takes off, raises the switch, watches and lowers it.

It sends no setpoint while the switch is up. Prints one JSON object. Usage: sitl_pilot.py SECONDS SPEED
"""

import json
import sys

import numpy as np

from hilkit.mavlink.connect import open_vehicle
from hilkit.mavlink.options import LinkOptions
from hilkit.mavlink.steering import station_id
from hilkit.policy.policy import load_policy
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import EPISODE_STEPS, reward

seconds, speed = map(float, sys.argv[1:])
windy = TEMPEST.fixing(wind_u=3.0, wind_v=-2.0)
options = LinkOptions(hil="ardupilot", commands="rates")
companion = open_vehicle(options, policies=[load_policy("robust")], truth=windy, seed=1, speed=speed)
crew = companion._authority
remote = crew.remote
crew.prepare()


def watch(pulse, duration):
    """The true observations, relative to where it began, with channel 7 at a pulse width."""
    start, observations = crew.truth(), []

    def each():
        crew.steering.hold_switches()
        channels = {f"chan{number}_raw": pulse if number == 7 else 65535 for number in range(1, 9)}
        target = {"target_system": remote.system, "target_component": remote.component}
        remote.link.send_as(
            station_id(remote.parameters.values), "RC_CHANNELS_OVERRIDE", **target, **channels
        )
        observations.append(crew.truth().observe(start.position, start.heading))

    remote.until(lambda: False, duration, each)
    return np.array(observations)


watch(1000, 0.3)
remote.warnings.clear()
hover = watch(2000, seconds)
said_in_hover = list(remote.warnings)
after = watch(1000, 15)
result = {
    "cost": -EPISODE_STEPS * reward(hover).mean(),
    "rms": np.sqrt(np.square(hover[:, 3:6]).sum(axis=1).mean()),
    "said_in_hover": said_in_hover,
    "said_after": list(remote.warnings)[len(said_in_hover) :],
    "drift_after": np.linalg.norm(after[:, 3:6], axis=1).max(),
}
print(json.dumps(result))
