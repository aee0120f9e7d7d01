"""CSVs as people save them, column maps, and the checks of clock, units and frames."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from hilkit.errors import InputError
from hilkit.logs import csv_file
from hilkit.logs.checks import checked
from hilkit.logs.export import write_csv
from hilkit.logs.read import read_log
from hilkit.logs.table import COLUMNS, simulated_table
from hilkit.policy.policy import load_policy
from hilkit.sim.conditions import draw_episodes, roughened
from hilkit.sim.rollout import record
from hilkit.sim.vehicle import TEMPEST
from hilkit.state import ACTIONS, observe
from tools import sample_logs

FLIGHT = sample_logs.flight()
OBSERVED = observe(FLIGHT.position, FLIGHT.velocity, FLIGHT.rates, FLIGHT.attitude, heading=2.8).round(6)
TABLE = dict(zip(COLUMNS, (FLIGHT.time, *OBSERVED.T, *FLIGHT.actions.round(6).T), strict=True))
EARTH = dict(
    zip(
        ("time", "vn", "ve", "vd", "pn", "pe", "pd", "roll", "pitch", "yaw", "p", "q", "r", *ACTIONS),
        np.column_stack(
            [FLIGHT.time, FLIGHT.velocity, FLIGHT.position, FLIGHT.angles, FLIGHT.rates, FLIGHT.actions]
        ).T,
        strict=True,
    )
)


def text_of(columns):
    rows = (",".join(f"{value:.6f}" for value in row) for row in zip(*columns.values(), strict=True))
    return "\n".join([",".join(columns), *rows, ""])


@pytest.fixture
def read(tmp_path):
    def read(content, column_map=None):
        (tmp_path / "a.csv").write_bytes((content if isinstance(content, str) else text_of(content)).encode())
        (tmp_path / "map.toml").write_text(column_map or "")
        return read_log(tmp_path / "a.csv", column_map and tmp_path / "map.toml")

    return read


def quoted(text):
    return "\n".join(
        ",".join(f'"{cell.replace(".", ",")}"' for cell in line.split(",")) for line in text.splitlines()
    )


PLAIN = text_of(TABLE)
HEADER, *ROWS = PLAIN.splitlines()
SAVED = {
    "semicolons and decimal commas": PLAIN.replace(",", ";").replace(".", ","),
    "quoted decimal commas": quoted(PLAIN),
    "tabs": PLAIN.replace(",", "\t"),
    "byte-order mark and CRLF": "\ufeff" + PLAIN.replace("\n", "\r\n"),
    "old Mac line ends": PLAIN.replace("\n", "\r"),
    "title rows": "sep=,\nHover test, 3 May\n,,,\n\n" + PLAIN,
    "capitals and spaces": PLAIN.upper().replace(",", " , "),
    "other order": text_of(dict(reversed(TABLE.items()))),
    "empty rows": PLAIN.replace("\n", "\n,,,,,,,,,,,,,,,,\n\n", 9),
    "no last line end": PLAIN.rstrip(),
    "index and notes": "\n".join(
        [f",{HEADER},note", *(f'{n},{row},"calm, dry"' for n, row in enumerate(ROWS))]
    ),
    "newest first": "\n".join([HEADER, *ROWS[::-1], ""]),
    "minus signs": PLAIN.replace("-", "−"),
    "units in the header": text_of({"Time (ms)": 1000 * FLIGHT.time} | {k: TABLE[k] for k in COLUMNS[1:]}),
    "unstated microseconds": text_of(TABLE | {"time": 1e6 * FLIGHT.time}),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, way):
    table = read(SAVED[way])
    assert (table.refusal, table.period, table.segments) == (None, 0.02, (slice(0, 1000),))
    np.testing.assert_allclose(table.observations, OBSERVED, atol=1e-12)
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=1e-6)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (PLAIN.replace(".", ","), "decimal commas need semicolons"),
        (PLAIN.replace("time", "when"), "no time column"),
        (PLAIN.replace("aileron", "p"), "two columns are named 'p'"),
        (PLAIN.replace("time", "time (hours)"), "unit 'hours'"),
        (PLAIN.replace("\n1", "\n00:1"), "line 2 has '00:100.000000' in column 'time'"),
        (HEADER, "header"),
        ("\n".join([HEADER, *np.random.default_rng(0).permutation(ROWS)]), "out of order"),
        (text_of(EARTH | {"roll": np.degrees(EARTH["roll"])}), "look like degrees"),
        ("time,p,q,r\n" + "1" * 2_000_000, "a line is longer"),
    ],
    ids=range(9),
)
def test_what_cannot_be_read_names_its_cause(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_a_bad_row_becomes_a_gap_and_is_named(read):
    table = read(PLAIN.replace("110.000000", "#VALUE!"))
    assert table.segments == (slice(0, 500), slice(500, 999))
    assert any("line 502 has '#VALUE!'" in note for note in table.notes)


@pytest.mark.parametrize("way", ["tabs", "newest first", "unstated microseconds"])
def test_a_long_fast_table_is_thinned_and_not_cut(read, monkeypatch, way):
    monkeypatch.setattr(csv_file, "MAX_ROWS", 600)
    table = read(SAVED[way])
    assert (table.period, table.airborne_seconds) == (0.04, 20) and "one sample in 2" in table.notes[0]


def test_a_merged_table_counts_each_signal_apart(read, monkeypatch):
    monkeypatch.setattr(csv_file, "MAX_ROWS", 1000)
    apart = [
        ",".join(cell if n == 0 or (n > 12) == commands else "" for n, cell in enumerate(row.split(",")))
        for row in ROWS
        for commands in (False, True)
    ]
    table = read("\n".join([HEADER, *apart, ""]))
    np.testing.assert_allclose(table.observations, OBSERVED, atol=1e-12)
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=1e-6)


def test_x_y_z_beside_a_world_velocity_are_in_the_world_frame(read):
    renamed = dict(zip(("vn", "ve", "vd", "pn", "pe", "pd"), ("vx", "vy", "vz", *"xyz"), strict=True))
    table = read({renamed.get(name, name): values for name, values in EARTH.items()})
    np.testing.assert_array_equal(table.observations, read(EARTH).observations)


@pytest.mark.parametrize("others", [TABLE, {k: v for k, v in EARTH.items() if k not in ("pn", "pe", "pd")}])
@pytest.mark.parametrize(("origin", "metre"), [((47.3977, 8.5456), 1e-5), ((5249616, 465710), 1)])
def test_coordinates_in_x_and_y_never_reach_the_table(read, others, origin, metre):
    x, y = (origin + metre * FLIGHT.position[:, :2]).T
    table = read(others | {"x": x, "y": y, "z": FLIGHT.position[:, 2]})
    offsets = np.nan_to_num(table.observations[:, 3:6])
    assert np.linalg.norm(offsets, axis=1).min() < 8


@pytest.mark.parametrize("north", [0, 0.1, 2.8])
@pytest.mark.parametrize("wrap", [lambda degrees: degrees, lambda degrees: degrees % 360])
def test_a_heading_in_degrees_is_never_taken_for_rad(read, north, wrap):
    turn = 0.04 * (EARTH["yaw"] - 2.8)
    columns = EARTH | {"yaw": wrap(np.degrees(north + turn)), "r": np.gradient(turn, 0.02)}
    try:
        reason = read({k: v for k, v in columns.items() if k not in ("pn", "pe", "pd")}).refusal
    except InputError as error:
        reason = str(error)
    assert "degrees" in reason


def test_an_unwrapped_heading_is_read(read):
    yaw = EARTH["yaw"] + 2 * np.pi * (FLIGHT.time > 105)
    np.testing.assert_allclose(read(EARTH | {"yaw": yaw}).observations, read(EARTH).observations, atol=1e-4)


def test_heading_east_and_moving_east_is_forward(read):
    level = {name: np.zeros(1000) for name in ("vn", "vd", "roll", "pitch")}
    table = read(EARTH | level | {"ve": np.ones(1000), "yaw": np.full(1000, np.pi / 2)})
    np.testing.assert_allclose(table.observations[:, :3], [[1, 0, 0]] * 1000, atol=1e-6)


def test_a_column_map_gives_names_units_and_frames(read):
    to_enu, to_flu = Rotation.from_matrix([[0, 1, 0], [1, 0, 0], [0, 0, -1]]), Rotation.from_euler("x", np.pi)
    names = (
        "clock",
        "vx",
        "vy",
        "vz",
        "qx",
        "qy",
        "qz",
        "qw",
        "gx",
        "gy",
        "gz",
        "s1",
        "s2",
        "rudder",
        "collective",
    )
    columns = [
        1000 * FLIGHT.time,
        to_enu.apply(FLIGHT.velocity),
        (to_enu * Rotation.from_quat(FLIGHT.attitude) * to_flu).as_quat(),
        np.degrees(to_flu.apply(FLIGHT.rates)),
        FLIGHT.actions * (500, -1, 1, 1) + (1500, 0, 0, 0),
    ]
    column_map = """
        world = "ENU"
        body = "flu"
        vehicle = "helicopter"
        [columns]
        time = { column = "Clock", unit = "ms" }
        p = { column = "gx", unit = "deg/s" }
        q = { column = "gy", unit = "deg/s" }
        r = { column = "gz", unit = "°/s" }
        aileron = { column = "s1", unit = "pwm" }
        elevator = { column = "s2", scale = -1 }
    """
    table, expected = read(dict(zip(names, np.column_stack(columns).T, strict=True)), column_map), read(EARTH)
    assert (table.refusal, table.notes, table.missing) == (None, (), ("x", "y", "z"))
    for part in (np.s_[:, :3], np.s_[:, 6:9]):
        np.testing.assert_allclose(table.observations[part], expected.observations[part], atol=1e-4)
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=1e-5)


@pytest.mark.parametrize(
    ("column_map", "cause"),
    [
        ('world = "up"', "must be ned or enu"),
        ('[columns]\nrol = "p"', "rol is not a signal"),
        ('[columns]\np = "gyro"', "no such column"),
        ('[columns]\np = { unit = "rpm" }', "unit 'rpm'"),
        ("[columns]\np = 3", "must be"),
        ("[columns]\np = { scale = nan }", "finite"),
        ("[columns", "not TOML"),
    ],
)
def test_a_bad_column_map_is_refused(read, column_map, cause):
    with pytest.raises(InputError, match=cause):
        read(TABLE, column_map)


@pytest.mark.parametrize(
    ("changes", "reason"),
    [
        ({name: np.degrees(EARTH[name]) for name in "pqr"}, "degrees a second"),
        ({"q": -EARTH["q"], "r": -EARTH["r"]}, "q has the opposite sign"),
        ({"p": EARTH["q"], "q": EARTH["p"]}, "p follows the change of pitch"),
        ({"vd": -EARTH["vd"]}, "velocity down has the opposite sign"),
        (
            {"vn": EARTH["ve"], "ve": EARTH["vn"], "pn": EARTH["pe"], "pe": EARTH["pn"]},
            "the lean north follows",
        ),
        ({name: EARTH[name] / 0.3048 for name in ("pn", "pe", "pd")}, "factor of 3.2"),
        ({name: 1500 + 500 * EARTH[name] for name in ACTIONS}, "pulse widths"),
        (dict.fromkeys(ACTIONS, 0.55 + EARTH["aileron"]), "multirotor"),
    ],
    ids=range(8),
)
def test_wrong_units_frames_and_vehicles_are_found(read, changes, reason):
    assert reason in read(EARTH | changes).refusal


@pytest.mark.parametrize("dropped", [(), ("yaw", "pn", "pe", "pd")])
def test_a_wrong_clock_is_corrected(read, dropped):
    table = read(
        {name: values for name, values in EARTH.items() if name not in dropped}
        | {"time": 1.225 * FLIGHT.time}
    )
    assert table.refusal is None and table.checks[0].status == "corrected"
    assert table.period == pytest.approx(0.02, rel=0.003) and np.diff(table.time) == pytest.approx(
        table.period
    )


@pytest.mark.parametrize("policy", ["baseline", "robust"])
def test_noise_latency_and_feedback_raise_no_false_alarm(policy):
    excitation = np.random.default_rng(0).normal(0, 0.02, (16, 600, 4))
    flights = record(load_policy(policy).network, draw_episodes(roughened(TEMPEST), 16, 0), 600, excitation)
    for observations, actions, steps in zip(*flights[:2], flights.outcomes.steps, strict=True):
        table = checked(simulated_table(observations[:steps], actions[:steps]))
        assert {check.status for check in table.checks} <= {"passed", "skipped"}


def test_time_on_the_ground_is_left_out(read):
    landed = FLIGHT.time > 115
    table = read(
        EARTH | {name: np.where(landed, 0, EARTH[name]) for name in ("collective", "vn", "ve", "vd")}
    )
    assert [(part.start, 690 < part.stop <= 750) for part in table.segments] == [(0, True)]


def test_an_exported_table_reads_back(read, tmp_path):
    flags = {"airborne": FLIGHT.time > 105}
    for table in (read(EARTH | flags), read({name: EARTH[name] for name in EARTH if name != "yaw"})):
        write_csv(table, tmp_path / "out.csv")
        again = read_log(tmp_path / "out.csv")
        assert (again.missing, again.segments) == (table.missing, table.segments)
        np.testing.assert_allclose(again.observations, table.observations, atol=1e-6)


def test_an_estimate_whose_position_lags_its_velocity_does_not_move_the_clock(read):
    table = read(EARTH | {name: 0.94 * EARTH[name] for name in ("pn", "pe", "pd")})
    assert (table.period, table.refusal) == (0.02, None)
