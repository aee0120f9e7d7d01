"""Each format's reader, against a flight whose truth is known and against other people's readers."""

import json
from dataclasses import replace

import numpy as np
import pytest
import pyulog
from pymavlink import DFReader
from scipy.spatial.transform import Rotation

from hilkit.logs import messages, recording, ulog_reader
from hilkit.logs.read import open_log, read_log
from hilkit.logs.writer import FlightLog, TickRecord
from tools import sample_logs

FLIGHT = sample_logs.flight()
WRITERS = {
    "dataflash": sample_logs.dataflash,
    "dataflash-text": lambda made, **options: sample_logs.dataflash(made, text=True, **options),
    "ulog": sample_logs.ulog,
    "tlog": sample_logs.tlog,
}


def saved(tmp_path, file):
    path = tmp_path / "flight"
    path.write_bytes(bytes(file))
    return path


def rows(made, which):
    return sample_logs.Flight(*(part[which] for part in vars(made).values()))


@pytest.mark.parametrize("old", [False, True])
@pytest.mark.parametrize("format", WRITERS)
def test_a_flight_comes_back_from_each_format(tmp_path, format, old):
    log = open_log(saved(tmp_path, WRITERS[format](FLIGHT, old=old)))
    table = log.table
    assert (table.format, table.vehicle, table.refusal, log.lost_bytes) == (format, "helicopter", None, 0)
    assert [check.status for check in table.checks] == ["passed"] * 4
    assert table.segments == (slice(0, len(FLIGHT.time)),)
    attitude = Rotation.from_quat(FLIGHT.attitude)
    offset = FLIGHT.position - np.median(FLIGHT.position, axis=0)
    np.testing.assert_allclose(table.time, FLIGHT.time, atol=1e-9)
    np.testing.assert_allclose(table.observations[:, 0:3], attitude.inv().apply(FLIGHT.velocity), atol=2e-3)
    np.testing.assert_allclose(table.observations[:, 3:6], attitude.inv().apply(offset), atol=5e-3)
    np.testing.assert_allclose(table.observations[:, 6:9], FLIGHT.rates, atol=1e-6)
    clear = np.abs(FLIGHT.attitude[:, 3]) > 1e-3  # due south, either sign is right
    np.testing.assert_allclose(
        table.observations[clear, 9:], attitude.as_quat(canonical=True)[clear, :3], atol=1e-4
    )
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=2.1e-3)


def test_the_made_up_files_are_what_other_readers_take_them_for(tmp_path):
    assert not pyulog.ULog(str(saved(tmp_path, sample_logs.ulog(FLIGHT)))).file_corruption
    reader = DFReader.DFReader_binary(str(saved(tmp_path, sample_logs.dataflash(FLIGHT))))
    assert reader.recv_match(type="ATT").Yaw == pytest.approx(np.degrees(2.8), abs=0.01)


@pytest.mark.parametrize("format", WRITERS)
def test_pieces_of_any_size_give_the_same_table(tmp_path, monkeypatch, format):
    path = saved(tmp_path, WRITERS[format](sample_logs.flight(40)))
    whole, shares = read_log(path), []
    monkeypatch.setattr(recording, "CHUNK_BYTES", 10_007)
    pieced = read_log(path, progress=shares.append)
    np.testing.assert_array_equal(pieced.observations, whole.observations)
    assert pieced.notes == whole.notes
    assert shares == sorted(shares) and len(shares) > 10 and shares[-1] > 0.99


@pytest.mark.parametrize("format", WRITERS)
def test_a_gap_is_never_bridged(tmp_path, format):
    table = read_log(saved(tmp_path, WRITERS[format](rows(FLIGHT, np.r_[0:300, 301:600, 700:1000]))))
    assert table.segments == (slice(0, 300), slice(300, 599), slice(599, 899))


@pytest.mark.parametrize("format", WRITERS)
def test_a_restarted_clock_keeps_both_flights(tmp_path, format):
    file = WRITERS[format](FLIGHT)
    table = read_log(saved(tmp_path, replace(file, body=file.body * 2)))
    assert table.segments == (slice(0, 1000), slice(1000, 2000))
    np.testing.assert_allclose(table.actions[:1000], table.actions[1000:], atol=1e-6)
    assert any("restarts" in note for note in table.notes)


def test_a_stray_stamp_does_not_stretch_the_log(tmp_path):
    time = FLIGHT.time.copy()
    time[[0, 500, -1]] = 0, 1174, 5000
    assert open_log(saved(tmp_path, sample_logs.ulog(replace(FLIGHT, time=time)))).duration == pytest.approx(
        19.94
    )


def test_an_autopilot_clock_is_doubted_but_never_changed(tmp_path):
    table = read_log(saved(tmp_path, sample_logs.ulog(replace(FLIGHT, time=1.25 * FLIGHT.time))))
    assert (table.period, table.checks[0].status, table.refusal) == (0.025, "doubtful", None)


def test_the_servo_clock_of_a_long_tlog_wraps(tmp_path):
    table = read_log(saved(tmp_path, sample_logs.tlog(replace(FLIGHT, time=FLIGHT.time + 4185))))
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=2.1e-3)


def test_a_very_long_log_is_thinned_and_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(messages, "MAX_MESSAGES", 600)
    table = read_log(saved(tmp_path, sample_logs.dataflash(FLIGHT)))
    np.testing.assert_allclose(table.observations[:, 6:9], FLIGHT.rates[::2], atol=1e-6)
    assert any("one sample in 2 of ATT" in note for note in table.notes)


@pytest.mark.parametrize("piece", [10_007, 1 << 20])
@pytest.mark.parametrize("format", WRITERS)
def test_a_log_is_never_thinned_past_fitting_and_keeps_its_duration(tmp_path, monkeypatch, format, piece):
    monkeypatch.setattr(messages, "MAX_MESSAGES", 400)
    monkeypatch.setattr(recording, "CHUNK_BYTES", piece)
    log = open_log(saved(tmp_path, WRITERS[format](sample_logs.flight(60))))
    assert (log.table.period, log.table.refusal, len(log.table.segments)) == (0.04, None, 1)
    assert (log.table.airborne_seconds, log.duration) == pytest.approx((16, 60), abs=0.15)
    assert log.table.notes[-1].endswith("the last 44 s of it are left out")


def test_a_long_hilkit_log_says_how_much_is_left_out(tmp_path, monkeypatch):
    monkeypatch.setattr(ulog_reader, "MAX_TICKS", 100)
    with FlightLog(tmp_path / "a.ulg", {}) as written:
        for tick in range(300):
            written.tick(TickRecord(tick / 10, np.zeros(12), np.zeros(4), np.zeros(4), np.zeros(4), 0.0))
    log = open_log(tmp_path / "a.ulg")
    assert (len(log.table.time), log.duration) == (100, pytest.approx(30))
    assert "the last 20 s" in log.table.notes[0]


def test_a_log_that_begins_in_the_air_and_ends_disarmed_is_airborne(tmp_path):
    file = sample_logs.dataflash(FLIGHT, text=True)
    body = file.body.replace(b"EV, 95000000, 28\r\n", b"") + b"EV, 118000000, 11\r\n"
    assert read_log(saved(tmp_path, replace(file, body=body))).airborne_seconds == pytest.approx(17)


def test_a_servo_reversed_on_the_bench_counts_from_then_on(tmp_path):
    before = sample_logs.dataflash(
        FLIGHT, parameters=sample_logs.ARDUPILOT_PARAMETERS | {"SERVO2_REVERSED": 0}
    )
    table = read_log(saved(tmp_path, before.head + bytes(sample_logs.dataflash(FLIGHT))))
    np.testing.assert_allclose(table.actions, FLIGHT.actions, atol=2.1e-3)


@pytest.mark.parametrize(
    ("file", "reason"),
    [
        (sample_logs.ulog(FLIGHT, mav_type=2), "quadrotor"),
        (sample_logs.dataflash(FLIGHT, parameters={"FRAME_CLASS": 2}), "multirotor"),
        (sample_logs.dataflash(FLIGHT, parameters={}), "H_SW_TYPE"),
        (sample_logs.tlog(FLIGHT, parameters={}), "lacks the parameters"),
        (sample_logs.dataflash(rows(FLIGHT, slice(100))), "only 2.0 s"),
        (sample_logs.dataflash(rows(FLIGHT, slice(None, None, 25))), "only 2 Hz"),
    ],
)
def test_inspect_gives_the_true_reason(hilkit, tmp_path, file, reason):
    run = hilkit("inspect", saved(tmp_path, file), "--json")
    assert (run.status, run.json["fittable"]) == (0, False)
    assert reason in run.json["reason"] and reason in run.err


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "empty"),
        (np.random.default_rng(0).bytes(50_000), "not a ULog"),
        (b"PK\x03\x04 a spreadsheet", "save it as CSV"),
        ("time,p,q,r".encode("utf-16"), "UTF-8"),
        (b"ULog\x01\x12\x35\x01", "no whole message"),
    ],
    ids=range(5),
)
def test_what_is_no_log_is_refused(hilkit, tmp_path, content, cause):
    assert hilkit("inspect", saved(tmp_path, content)).refused(cause)


def test_a_missing_file_or_a_folder_is_refused(hilkit):
    assert hilkit("inspect", "absent.ulg").refused("No such file")
    assert hilkit("inspect", ".").refused("directory")


PUBLIC = {
    "amc_backend_log_80k.bin": "quadrotor",
    "ardupilot_tradheli_brownout.log": "no body rates",
    "ddd_quadrotor_model.csv": "quadrotor",
    "dkserver_test.tlog": "quadrotor",
    "dronekit_log171.bin": "quadrotor",
    "pyulog_sample_log_small.ulg": "VTOL",
    "pyulog_sample_px4_events.ulg": "quadrotor",
    "trex550_derived.csv": None,
}


@pytest.mark.parametrize("name", PUBLIC)
def test_public_logs_agree_with_pymavlink_and_pyulog(shared, name):
    reference = json.loads((shared / "logs" / "reference.json").read_text())[name]
    log = open_log(shared / "logs" / name)
    assert PUBLIC[name] in log.table.refusal if PUBLIC[name] else log.table.refusal is None
    assert log.counts == reference.get("counts", {"rows": reference.get("rows")})
    assert log.duration == pytest.approx(reference.get("duration_s", 70), abs=1e-3 if PUBLIC[name] else 1)
    statistics = {
        part: values for signal in log.signals.values() for part, values in signal.statistics.items()
    }
    for part, expected in reference["stats"].items():
        if (name, part) != ("dronekit_log171.bin", "roll"):  # logged as -181°, which is 179°
            assert statistics[part] == pytest.approx(
                {key: expected[key] for key in ("mean", "rms")}, abs=2e-6
            )


def test_the_t_rex_clock_and_touchdown_are_found(shared):
    table = read_log(shared / "logs" / "trex550_derived.csv")
    assert table.checks[0].status == "corrected" and 1 / table.period == pytest.approx(122.5, rel=0.015)
    assert [(segment.start, 8250 < segment.stop < 8400) for segment in table.segments] == [(0, True)]


def test_recorded_hovers_decode_to_the_hover_command(shared):
    for name in ("ap_ff_hover/00000001.BIN", "ap_ff_hover/link.tlog", "px4_hover/five_topics.ulg"):
        table = read_log(shared / "autopilots" / name)
        assert np.median(table.actions[table.segments[-1]], axis=0) == pytest.approx(
            [0, 0, 0, 0.2327], abs=0.003
        )
    assert "never moves" in read_log(shared / "autopilots/ap_h1_static/link.tlog").refusal
    assert "no servo outputs" in read_log(shared / "autopilots/px4_hover/link.tlog").refusal
