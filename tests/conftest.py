import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest
from hypothesis import settings

from hilkit.cli.main import main

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("hilkit", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("hilkit")

ROOT = Path(__file__).parents[1]


@dataclass
class Run:
    status: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    def refused(self, cause):
        """Whether the command gave status 2 and one line that names the cause."""
        lines = [line for line in self.err.splitlines() if not line.startswith("Compiling")]
        return self.status == 2 and len(lines) == 1 and cause in lines[0]


@pytest.fixture
def hilkit(capsys, tmp_path, monkeypatch):
    """Runs a command line in this process, in an empty folder."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main([str(argument) for argument in arguments])
        return Run(stopped.value.code, *capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def data():
    return ROOT / "tests" / "data"


@pytest.fixture(scope="session")
def shared():
    """Reference material that is not part of the repository."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("the reference folder ../shared is absent")
    return folder
