import csv
from pathlib import Path

import pytest

from hilkit.campaign.pieces import perform
from hilkit.flight.learner import run_here


class Inline:
    """Does pieces in this process, which spares each test the start of new ones."""

    room = 1

    def __init__(self, cores=1):
        """There is nothing to start."""

    def submit(self, piece):
        return run_here(perform, piece.work, piece.arguments)

    def result(self, future):
        return future.result()

    def close(self):
        """There is nothing to stop."""


@pytest.fixture
def inline(monkeypatch):
    monkeypatch.setattr("hilkit.campaign.run.LocalWorkers", Inline)


@pytest.fixture(scope="session")
def inline_workers():
    return Inline()


@pytest.fixture(scope="session")
def rows():
    return lambda path: list(csv.DictReader(Path(path).read_text("utf-8").splitlines()))


@pytest.fixture(scope="session")
def tables():
    """The CSV files of a folder, which hold its results to the last digit."""
    return lambda folder: {path.name: path.read_bytes() for path in Path(folder).glob("*.csv")}
