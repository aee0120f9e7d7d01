"""A file written by a thread of its own, so that whoever adds to it never waits for the disk."""

import contextlib
import os
import threading
import time
from collections import deque
from pathlib import Path

from hilkit.errors import InputError
from hilkit.files import check_writable

MAX_BACKLOG_BYTES = 32 << 20
_FLUSH_PERIOD = 0.2  # s
_SYNC_PERIOD = 2.0  # s; bounds what a power cut loses
_SLOW = 1.0  # s in one write after which the disk is reported
_PATIENCE = 3.0  # s that `close` waits for a disk that takes nothing
_BATCH_RECORDS = 512  # few enough to be gathered in tens of microseconds, since that holds the GIL
_WRITE_BYTES = 1 << 16  # small enough that a slow disk shows progress


class Spool:
    """Records reach the file whole and in order, or are dropped whole and counted."""

    def __init__(self, path: Path, what: str) -> None:
        check_writable(path)
        self._path, self._what = path, what
        self._file = -1
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
            if not path.is_fifo():  # opening a pipe waits for its reader
                self._open()
        except OSError as error:
            raise InputError(f"cannot write the {what} {path}: {error.strerror}") from None
        self._records: deque[bytes] = deque()
        self._unwritten = memoryview(b"")
        self._lock = threading.Lock()  # guards the counters, and is never held across the disk
        self._backlog = self._dropped = 0
        self._error: str | None = None
        self._writing_since: float | None = None
        self._closing = threading.Event()
        self._threads = [
            threading.Thread(target=job, name=f"hilkit {what}", daemon=True)
            for job in (self._write, self._sync)
        ]
        for thread in self._threads:
            thread.start()

    def put(self, record: bytes) -> None:
        with self._lock:
            if self._backlog > MAX_BACKLOG_BYTES:
                self._dropped += 1
            else:
                self._backlog += len(record)
                self._records.append(record)

    @property
    def problem(self) -> str | None:
        """What is wrong now, or that records were lost; the text changes only when the trouble does."""
        since = self._writing_since
        lost = self._dropped or (self._closing.is_set() and self._backlog)
        if self._error:
            trouble = f"cannot be written: {self._error}"
        elif since is not None and time.monotonic() - since > _SLOW:
            trouble = "is falling behind: the disk is slow"
        elif lost:
            trouble = "was held up by a full or slow disk"
        else:
            return None
        return f"the {self._what} {self._path} {trouble}" + ("; some of it is lost" if lost else "")

    def close(self) -> None:
        if self._closing.is_set():
            return
        self._closing.set()
        writer, syncer = self._threads
        backlog = -1
        while writer.is_alive() and backlog != self._backlog:
            backlog = self._backlog
            writer.join(_PATIENCE)
        if not writer.is_alive():
            syncer.join(_PATIENCE)

    def _open(self) -> None:
        self._file = os.open(self._path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o666)

    def _write(self) -> None:
        closing = False
        while not closing:
            closing = self._closing.is_set()
            try:
                self._drain()
                self._error = None
            except OSError as error:  # what was not written is kept, in case room is made
                self._error = error.strerror
            self._writing_since = None
            self._closing.wait(_FLUSH_PERIOD)

    def _drain(self) -> None:
        while self._unwritten or self._records:
            if not self._unwritten:
                count = min(len(self._records), _BATCH_RECORDS)
                self._unwritten = memoryview(b"".join([self._records.popleft() for _ in range(count)]))
            self._writing_since = time.monotonic()
            if self._file < 0:
                self._open()
            written = os.write(self._file, self._unwritten[:_WRITE_BYTES])
            self._unwritten = self._unwritten[written:]
            with self._lock:
                self._backlog -= written

    def _sync(self) -> None:
        """Apart from the writer, because a sync can take seconds and writes must not queue behind it."""
        writer = self._threads[0]
        while writer.is_alive():
            writer.join(_SYNC_PERIOD)
            with contextlib.suppress(OSError):  # pipes and devices cannot be synced
                os.fsync(self._file)
        with contextlib.suppress(OSError):
            os.close(self._file)
