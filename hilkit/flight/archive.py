"""Saves a flight's policies and models in a folder beside its log, from a thread of its own."""

import queue
import re
import threading
from collections.abc import Callable
from pathlib import Path

from hilkit.errors import InputError
from hilkit.files import unused_path

_PATIENCE = 5.0  # s to wait for a slow disk once the flight is over


class Archive:
    def __init__(self, log: Path) -> None:
        self.folder = unused_path(log.with_name(f"{log.stem}-files"))
        self.problem: str | None = None
        self._work: queue.SimpleQueue[tuple[str, Callable[[Path], None]] | None] = queue.SimpleQueue()
        self._thread = threading.Thread(target=self._write, name="hilkit archive", daemon=True)
        self._thread.start()

    def save(self, name: str, write: Callable[[Path], None]) -> None:
        self._work.put((re.sub(r"[^\w.-]", "_", name)[-100:], write))

    def _write(self) -> None:
        for name, write in iter(self._work.get, None):
            try:
                write(self.folder / name)
            except InputError as error:
                self.problem = str(error)

    def close(self) -> None:
        self._work.put(None)
        self._thread.join(_PATIENCE)
