"""The raw record of a link: each frame after its time in microseconds, as ground stations write it."""

import time
from collections.abc import Callable
from pathlib import Path

from hilkit.logs.spool import Spool


class TlogWriter:
    """Stamps frames by `clock`, so that a flight faster than real time keeps its own time scale."""

    def __init__(self, path: Path, clock: Callable[[], float]) -> None:
        self.path = path
        self.spool = Spool(path, "tlog")
        self._clock, self._epoch = clock, time.time() - clock()

    def record(self, frame: bytes) -> None:
        self.spool.put(int((self._epoch + self._clock()) * 1e6).to_bytes(8, "big") + frame)

    def close(self, keep: bool = True) -> None:
        self.spool.close()
        if not keep:
            self.path.unlink(missing_ok=True)
