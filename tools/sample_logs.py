"""One made-up helicopter flight, written as each autopilot would log it: for tests and benchmarks.

The mixing is written out here from the stacks' documentation, apart from hilkit's own.
"""

import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymavlink.dialects.v10 import ardupilotmega as mavlink1
from pymavlink.dialects.v20 import ardupilotmega as mavlink2
from scipy.spatial.transform import Rotation

from hilkit.state import GRAVITY, Array

PERIOD = 0.02
START = 100.0  # s since boot
ARDUPILOT_PARAMETERS = {
    "FRAME_CLASS": 6,
    "H_SW_TYPE": 3,
    "H_COL_MIN": 1300,
    "H_COL_MAX": 1800,
    "H_SW_COL_DIR": 0,
    "SERVO1_REVERSED": 0,
    "SERVO1_TRIM": 1500,
    "SERVO3_REVERSED": 0,
    "SERVO3_TRIM": 1500,
    "SERVO2_REVERSED": 1,
    "SERVO2_TRIM": 1470,
    "SERVO4_REVERSED": 1,
    "SERVO4_TRIM": 1500,
}


@dataclass(frozen=True)
class Flight:
    time: Array
    angles: Array  # roll, pitch, yaw
    attitude: Array
    rates: Array
    velocity: Array  # north, east, down
    position: Array
    actions: Array


@dataclass(frozen=True)
class File:
    """The body may be repeated to make a long log, whose clock then restarts."""

    head: bytes
    body: bytes

    def __bytes__(self) -> bytes:
        return self.head + self.body


def flight(seconds: float = 20.0) -> Flight:
    """A weaving flight that obeys the kinematics, and whose heading passes through south."""
    time = np.arange(round(seconds / PERIOD)) * PERIOD

    def angles_at(time: Array) -> Array:
        waves = np.sin(np.outer(time, (1.3, 0.9, 0.35))) * (0.12, 0.1, 1.0)
        return waves + np.sin(np.outer(time, (3.1, 2.3, 1.7))) * 0.05 + (0, 0, 2.8)

    def turned(time: Array) -> Any:
        return Rotation.from_euler("ZYX", angles_at(time)[:, ::-1])

    rates = (turned(time - 1e-4).inv() * turned(time + 1e-4)).as_rotvec() / 2e-4
    acceleration = turned(time).apply((0, 0, -GRAVITY))
    acceleration[:, 2] = np.cos(time)
    velocity = (np.cumsum(acceleration, axis=0) - acceleration / 2) * PERIOD
    position = (np.cumsum(velocity, axis=0) - velocity / 2) * PERIOD - (0, 0, 10)
    actions = np.column_stack([rates * (0.4, -0.3, 0.12), 0.23 - 0.03 * np.cos(time)])
    return Flight(START + time, angles_at(time), turned(time).as_quat(), rates, velocity, position, actions)


def pulse_widths(actions: Array) -> Array:
    """An H3-120 swashplate with the travel, trims and reversals of ARDUPILOT_PARAMETERS."""
    roll, pitch, yaw, lift = actions.T * np.array([[1], [-1], [1], [1]])
    collective = 1300 + 500 * (lift + 1) / 2
    left, right = (collective + 450 * (side * 0.866 * roll + 0.5 * pitch) for side in (1, -1))
    servos = [left, 1470 - (right - 1500), collective - 450 * pitch, 1500 - 500 * yaw]
    return np.round(np.column_stack(servos)).astype(int)


def dataflash(
    made: Flight,
    text: bool = False,
    old: bool = False,
    parameters: Mapping[str, float] = ARDUPILOT_PARAMETERS,
) -> File:
    """With `old`, the names and clock of Copter 3.3."""
    clock, tick, output, estimator = ("TimeMS", 1e3, "Ch", "EKF1") if old else ("TimeUS", 1e6, "C", "XKF1")
    formats = {
        "FMT": ("BBnNZ", "Type,Length,Name,Format,Columns"),
        "PARM": ("Nf", "Name,Value"),
        "EV": ("QB", f"{clock},Id"),
        "ATT": ("QccC", f"{clock},Roll,Pitch,Yaw"),
        "IMU": ("QBfff", f"{clock},I,GyrX,GyrY,GyrZ"),
        estimator: ("QBffffff", f"{clock},C,VN,VE,VD,PN,PE,PD"),
        "RCOU": ("QHHHH", f"{clock},{output}1,{output}2,{output}3,{output}4"),
        "POS": ("QLL", f"{clock},Lat,Lng"),
    }
    codes = {"n": "4s", "N": "16s", "Z": "64s", "c": "h", "C": "H", "L": "i"}
    packers = {
        name: struct.Struct("<" + "".join(codes.get(c, c) for c in letters))
        for name, (letters, _) in formats.items()
    }
    numbers = {name: number for number, name in enumerate(formats, 128)}

    def record(name: str, *values: Any) -> bytes:
        if text:
            shown = (f"{value:.7g}" if isinstance(value, float) else str(value) for value in values)
            return ", ".join([name, *shown]).encode() + b"\r\n"
        packed = (
            value.encode() if isinstance(value, str) else round(value * 100) if letter in "cC" else value
            for letter, value in zip(formats[name][0], values, strict=True)
        )
        return bytes([0xA3, 0x95, numbers[name]]) + packers[name].pack(*packed)

    head = [record("FMT", numbers[name], packers[name].size + 3, name, *formats[name]) for name in formats]
    head += [record("PARM", name, float(value)) for name, value in parameters.items()]
    body = [record("EV", round((START - 5) * tick), 28)]
    for row, pulses in enumerate(pulse_widths(made.actions).tolist()):
        stamp = round(made.time[row] * tick)
        roll, pitch, yaw = np.degrees(made.angles[row]).tolist()
        body += [
            record("ATT", stamp, roll, pitch, yaw % 360),
            record("IMU", stamp, 0, *made.rates[row].tolist()),
            record("IMU", stamp, 1, 9.0, 9.0, 9.0),
            record(estimator, stamp, 0, *made.velocity[row].tolist(), *made.position[row].tolist()),
            record("RCOU", stamp, *pulses),
            record("POS", stamp, 473977420, 85455940),
        ]
    return File(b"".join(head), b"".join(body))


def ulog(made: Flight, old: bool = False, mav_type: int = 4) -> File:
    """With `old`, rates are in vehicle_attitude and commands in actuator_controls_0."""

    def message(kind: bytes, body: bytes) -> bytes:
        return struct.pack("<Hc", len(body), kind) + body

    roll, pitch, yaw, lift = made.actions.T * np.array([[1], [-1], [1], [1]])
    swash = [lift + pitch * np.cos(angle) - roll * np.sin(angle) for angle in np.radians((0, 140, 220))]
    topics: dict[str, tuple[str, Sequence[Array]]] = {
        "vehicle_attitude": ("float[4] q", [made.attitude[:, [3, 0, 1, 2]]]),
        "vehicle_local_position": (
            "float x;float y;float z;float vx;float vy;float vz",
            [made.position, made.velocity],
        ),
    }
    if old:
        fields = "float[4] q;float rollspeed;float pitchspeed;float yawspeed"
        topics["vehicle_attitude"] = (fields, [*topics["vehicle_attitude"][1], made.rates])
        topics["actuator_controls_0"] = ("float[4] control", [roll, pitch, yaw, lift])
    else:
        topics["vehicle_angular_velocity"] = ("float[3] xyz", [made.rates])
        topics["actuator_servos"] = ("float[4] control", [yaw, *swash])
    parameters = {"MAV_TYPE": mav_type} | ({} if old else {"CA_AIRFRAME": 11})
    head = [b"ULog\x01\x12\x35\x01" + bytes(8), message(b"B", bytes(40))]
    for name, (fields, _) in topics.items():
        head.append(message(b"F", f"{name}:uint64_t timestamp;{fields};uint8_t[4] _padding0;".encode()))
    for name, value in parameters.items():
        head.append(
            message(b"P", bytes([8 + len(name)]) + f"int32_t {name}".encode() + struct.pack("<i", value))
        )
    head += [
        message(b"A", struct.pack("<BH", 0, number) + name.encode()) for number, name in enumerate(topics)
    ]
    tables = [np.column_stack(columns).astype("<f4") for _, columns in topics.values()]
    body = (
        message(b"D", struct.pack("<HQ", number, round(time * 1e6)) + table[row].tobytes())
        for row, time in enumerate(made.time)
        for number, table in enumerate(tables)
    )
    return File(b"".join(head), b"".join(body))


def tlog(made: Flight, old: bool = False, parameters: Mapping[str, float] = ARDUPILOT_PARAMETERS) -> File:
    """With `old`, MAVLink 1. Arrival times jitter, and a ground station sends attitudes of its own."""
    dialect = mavlink1 if old else mavlink2
    vehicle, station = dialect.MAVLink(None, 1, 1), dialect.MAVLink(None, 255, 190)
    generator = np.random.default_rng(0)

    def record(time: float, sender: Any, name: str, *values: Any) -> bytes:
        stamp = 0x0005FDFE00000000 + round((time + generator.uniform(0, 0.1)) * 1e6)  # holds both start bytes
        return struct.pack(">Q", stamp) + getattr(sender, f"{name}_encode")(*values).pack(sender)

    head = [
        record(START, vehicle, "param_value", name.encode(), value, 9, 0, 0)
        for name, value in parameters.items()
    ]
    body = []
    for row, pulses in enumerate(pulse_widths(made.actions).tolist()):
        time, stamp = made.time[row], round(made.time[row] * 1e3)
        if row % 50 == 0:
            body += [
                record(time, vehicle, "heartbeat", 4, 3, 209, 0, 4),
                record(time, station, "heartbeat", 6, 8, 0, 0, 0),
            ]
        body += [
            record(time, vehicle, "attitude", stamp, *made.angles[row], *made.rates[row]),
            record(time, station, "attitude", stamp, 1, 1, 1, 9, 9, 9),
            record(time, vehicle, "local_position_ned", stamp, *made.position[row], *made.velocity[row]),
            record(time, vehicle, "servo_output_raw", stamp * 1000 % 2**32, 0, *pulses, 0, 0, 0, 0),
        ]
    return File(b"".join(head), b"".join(body))
