"""Reads a vehicle's parameters in the background, and keeps them current. It never writes one."""

import contextlib
import math
import struct
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from hilkit.errors import InputError
from hilkit.mavlink.codec import Frame
from hilkit.mavlink.pace import Every

_TRIES = 10  # a stack says nothing of a name that it lacks, so silence must be told from loss
_RETRY_AFTER = 0.2  # s
_REQUEST_PERIOD, _BURST = 0.02, 4  # within the queue of either stack
_REFRESH_PERIOD = 0.1  # s between single requests, once all are known
_INTEGER_FORMATS = {1: "<B", 2: "<b", 3: "<H", 4: "<h", 5: "<I", 6: "<i"}  # by MAV_PARAM_TYPE


class _Noting(Mapping[str, float]):
    """Parameters that note which names were looked up."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values = values
        self.names: dict[str, None] = {}

    def __getitem__(self, name: str) -> float:
        self.names[name] = None
        return self._values[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)


class ParameterReader:
    """Fetches whatever `uses`, a function of the parameters, turns out to look up."""

    def __init__(self, request: Callable[[str], None], bitwise: bool) -> None:
        self.values: dict[str, float] = {}
        self.version = 0  # rises with each change
        self.uses: Callable[[Mapping[str, float]], Any] = lambda parameters: None
        self._request, self._bitwise = request, bitwise
        self._requests, self._refreshes = Every(_REQUEST_PERIOD), Every(_REFRESH_PERIOD)
        self.forget()

    def forget(self) -> None:
        self.values = {}
        self.version += 1
        self.settled = False  # whether each name has been answered or given up on
        self._wanted: deque[str] = deque()
        self._pending: deque[tuple[str, int, float]] = deque()  # name, tries so far, when next
        self._discovered_for = 0

    def take(self, frame: Frame) -> None:
        message = frame.read()
        value = message.param_value
        if self._bitwise and message.param_type in _INTEGER_FORMATS:  # PX4 copies the bits into the float
            start = 6 if frame.version == 1 else 10
            bits = frame.raw[start : start + min(frame.raw[1], 4)].ljust(4, b"\0")
            value = struct.unpack_from(_INTEGER_FORMATS[message.param_type], bits)[0]
        name = message.param_id
        if name in self._wanted and math.isfinite(value) and self.values.get(name) != value:
            self.values[name] = value
            self.version += 1

    def service(self, now: float) -> None:
        if not self._requests.due(now):
            return
        if self._discovered_for != self.version:
            self._discover(now)
        for _ in range(_BURST):
            while self._pending and self._pending[0][0] in self.values:
                self._pending.popleft()
            if not self._pending or self._pending[0][2] > now:
                break
            name, tries, _ = self._pending.popleft()
            if tries < _TRIES:
                self._request(name)
                self._pending.append((name, tries + 1, now + _RETRY_AFTER))
        if not self._pending:
            self.settled = True
            if self._wanted and self._refreshes.due(now):  # neither stack announces every change
                self._wanted.rotate()
                self._request(self._wanted[0])

    def _discover(self, now: float) -> None:
        noting, self._discovered_for = _Noting(self.values), self.version
        with contextlib.suppress(InputError):
            self.uses(noting)
        for name in sorted(noting.names.keys() - self._wanted):
            self._wanted.append(name)
            self._pending.appendleft((name, 0, now))
