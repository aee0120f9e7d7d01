"""The workers of an existing Dask cluster. Pieces and results travel as messages, so no disk is shared."""

import pickle
import queue
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import CancelledError, Future
from contextlib import contextmanager
from functools import partial
from typing import Any, TypeAlias

from hilkit import __version__
from hilkit.campaign.pieces import Arrays, Piece, perform
from hilkit.errors import InputError, RunError
from hilkit.flight.learner import run_here

CONNECT_SECONDS = 10.0
NO_WORKER_SECONDS = 60.0
_CENSUS_PERIOD = 1.0  # s

Release: TypeAlias = tuple[str, str]  # a hilkit's version, and the digest of its source


def _remote_functions() -> tuple[Callable[[], Release], Callable[[Release, bytes], Arrays | str]]:
    """Inner functions are sent whole, so they run where hilkit is absent, as on a scheduler, or differs."""

    def installed() -> Release:
        try:
            import hilkit
            from hilkit.campaign.pieces import source_digest
        except ImportError:
            return "", ""
        return hilkit.__version__, source_digest()

    def attempt(wanted: Release, call: bytes) -> Arrays | str:
        """A worker that joined after the check answers with its version if its hilkit is another."""
        if (found := installed()) != tuple(wanted):
            return found[0]
        function, *arguments = pickle.loads(call)
        return function(*arguments)

    return installed, attempt


def _mismatch(worker: str, version: str) -> RunError:
    found = f"hilkit version {version}" if version else "no working hilkit"
    if version == __version__:
        found += " with other source code"
    return RunError(f"{worker} has {found}, and this is version {__version__}; install the same on both")


def _connect(url: str) -> Any:
    try:
        from distributed import Client
        from distributed.comm import get_address_host_port
    except ImportError:
        raise InputError("a cluster needs Dask: run pip install '.[dask]' in a clone of hilkit") from None
    try:
        host, port = get_address_host_port(url)
    except (ValueError, NotImplementedError):
        host, port = "", 0
    if not host or not 0 < port < 65536:
        raise InputError(f"{url!r} is not a Dask scheduler's address, such as tcp://127.0.0.1:8786")

    # On a thread, since Dask waits for ever for a server that accepts the connection and says nothing.
    outcomes: queue.SimpleQueue[Future[Any]] = queue.SimpleQueue()
    connect = partial(Client, url, timeout=CONNECT_SECONDS, set_as_default=False, name="hilkit")
    threading.Thread(target=lambda: outcomes.put(run_here(connect)), daemon=True).start()
    try:
        return outcomes.get(timeout=2 * CONNECT_SECONDS).result()
    except Exception as error:  # Dask raises many kinds, for sockets, TLS and versions
        cause = str(error.__cause__ or error).rpartition(">: ")[2] or "no answer"
        raise RunError(f"cannot reach a Dask scheduler at {url}: {cause}") from None


class ClusterWorkers:
    def __init__(self, url: str) -> None:
        self._client, self._url, self._threads = _connect(url), url, 0
        self._counted, self._last_staffed = -_CENSUS_PERIOD, time.monotonic()
        self._installed, self._attempt = _remote_functions()
        try:
            self._check_workers()
        except BaseException:
            self.close()
            raise

    def _check_workers(self) -> None:
        with self._connected():
            answers = self._client.run(self._installed, on_error="ignore")
        ours = self._installed()
        for address, theirs in answers.items():
            if tuple(theirs) != ours:
                raise _mismatch(f"the Dask worker {address}", theirs[0])

    @contextmanager
    def _connected(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            if isinstance(error, OSError | CancelledError) or self._client.status != "running":
                raise RunError(f"lost the Dask scheduler at {self._url}") from None
            raise

    @property
    def room(self) -> int:
        now = time.monotonic()
        if now - self._counted >= _CENSUS_PERIOD:
            with self._connected():
                self._threads, self._counted = sum(self._client.nthreads().values()), now
            if self._threads:
                self._last_staffed = now
            elif now - self._last_staffed > NO_WORKER_SECONDS:
                raise RunError(f"the Dask cluster {self._url} has had no worker for {NO_WORKER_SECONDS:g} s")
        return self._threads

    def submit(self, piece: Piece) -> Any:
        call = pickle.dumps((perform, piece.work, piece.arguments))
        with self._connected():
            return self._client.submit(self._attempt, self._installed(), call, pure=False)

    def result(self, future: Any) -> Arrays:
        from distributed import KilledWorker

        try:
            with self._connected():
                answer = future.result()
        except KilledWorker:
            raise RunError("several Dask workers died while they worked on it") from None
        finally:
            future.release()
        if isinstance(answer, str):
            raise _mismatch("a Dask worker", answer)
        return answer

    def close(self) -> None:
        self._client.close()
