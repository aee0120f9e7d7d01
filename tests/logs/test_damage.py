"""Cut and corrupted files of every format: no traceback, and no sample that was not in the flight."""

import functools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hilkit.errors import InputError
from hilkit.logs.export import write_csv
from hilkit.logs.read import open_log
from hilkit.logs.writer import FlightLog, TickRecord
from hilkit.report.inspection import Trial, summarise, summary_text
from tools import sample_logs

FORMATS = ("dataflash", "text", "ulog", "tlog", "csv", "hilkit")
CHECKSUMMED = ("tlog", "hilkit")
SEEDS = st.integers(0, 2**32)


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("damage") / "log"

    def read(content):
        path.write_bytes(content)
        try:
            log = open_log(path)
        except InputError:
            return None
        assert summary_text(log, summarise(log, Trial(log.table, None, "untried")))
        table = log.table
        assert (np.diff(table.time) > 0).all()
        present = np.isfinite(np.hstack([table.observations, table.actions]))
        assert all((present[segment] == present.any(axis=0)).all() for segment in table.segments)
        return log

    return read


@pytest.fixture(scope="module")
def original(read, tmp_path_factory):
    made, path = sample_logs.flight(8), tmp_path_factory.mktemp("original") / "log"

    @functools.cache
    def original(format):
        if format == "csv":
            write_csv(original("ulog")[1], path)
        elif format == "hilkit":
            table = original("ulog")[1]
            with FlightLog(path, {"seed": 1}) as log:
                log.policy(0, "policy", bytes(100))
                for row in range(0, len(table.time), 5):
                    action = table.actions[row]
                    log.tick(
                        TickRecord(table.time[row], table.observations[row], action, action, 0 * action, 0)
                    )
                    log.event(table.time[row], "link", "up")
        else:
            writers = {"ulog": sample_logs.ulog, "tlog": sample_logs.tlog, "dataflash": sample_logs.dataflash}
            path.write_bytes(
                bytes(writers[format](made) if format in writers else sample_logs.dataflash(made, text=True))
            )
        content = path.read_bytes()
        return content, read(content).table

    return original


def assert_nothing_invented(log, truth):
    """Every row that a fit would use is a row of the flight. Position has an origin of its own."""
    table = log.table
    for segment in table.segments:
        rows = np.searchsorted(truth.time, table.time[segment] - 1e-6)
        np.testing.assert_allclose(table.time[segment], truth.time[rows], atol=1e-6)
        assert (np.diff(rows) == 1).all()
        for ours, true in ((table.observations, truth.observations), (table.actions, truth.actions)):
            difference = np.nan_to_num(ours[segment] - true[rows])
            assert (
                np.abs(np.delete(difference, np.s_[3:6], axis=1) if ours.shape[1] == 12 else difference).max()
                < 1e-6
            )


@pytest.mark.parametrize("format", FORMATS)
@given(seed=SEEDS)
def test_a_cut_file_gives_its_start(read, original, format, seed):
    content, truth = original(format)
    share = np.random.default_rng(seed).uniform() ** 2
    log = read(content[: int(share * len(content))])
    if log:
        assert_nothing_invented(log, truth)
    assert share < 0.3 or len(log.table.time) > (share - 0.25) * len(truth.time)


@pytest.mark.parametrize("format", FORMATS)
@given(seed=SEEDS, fill=st.sampled_from(["zeros", "ones", "noise"]))
def test_an_overwritten_block_is_stepped_over_and_counted(read, original, format, seed, fill):
    content, truth = original(format)
    generator = np.random.default_rng(seed)
    start, size = (
        int(generator.integers(len(content) // 4, len(content) - 2000)),
        int(generator.integers(64, 1024)),
    )
    block = {"zeros": bytes(size), "ones": b"\xff" * size, "noise": generator.bytes(size)}[fill]
    log = read(content[:start] + block + content[start + size :])
    assert_nothing_invented(log, truth)
    assert log.table.airborne_seconds > 0.9 * truth.airborne_seconds
    if log.lost_bytes or format != "text":  # there, noise may hide in a message that is not read
        assert size / 2 < log.lost_bytes < 2 * size + 1000
        assert "damaged" in log.table.notes[0]


@pytest.mark.parametrize("format", FORMATS)
@settings(max_examples=60)
@given(seed=SEEDS)
def test_flipped_and_missing_bytes_never_break_the_reader(read, original, format, seed):
    content, truth = original(format)
    generator = np.random.default_rng(seed)
    damaged = np.frombuffer(content, np.uint8).copy()
    reach = generator.choice([1500, len(damaged)])  # the definitions, or anywhere
    places = generator.integers(0, reach, generator.choice([1, 5, 50, 500]))
    if generator.uniform() < 0.7:
        damaged[places] ^= generator.integers(1, 256, len(places), np.uint8)
    else:
        damaged = np.delete(damaged, places)
    log = read(damaged.tobytes())
    if log and format in CHECKSUMMED and log.table.refusal is None and "lacks" not in str(log.table.notes):
        assert_nothing_invented(log, truth)
