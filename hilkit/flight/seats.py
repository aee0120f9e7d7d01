"""Policies as the flight loop runs them: through onnxruntime, and never for longer than it can wait."""

import math
import queue
import threading

import numpy as np

from hilkit.errors import InputError
from hilkit.flight.guard import Reason
from hilkit.policy.network import Network
from hilkit.policy.policy import Policy
from hilkit.policy.runner import PolicyRunner
from hilkit.state import Array

_LARGEST_TRUSTED = 1 << 20  # bytes. A plain network of this size takes well under a millisecond.


class OnnxSeat:
    """A plain, small network, whose time is bounded and which therefore runs on the loop's own thread."""

    def __init__(self, file: Policy, name: str, index: int) -> None:
        self.file, self.name, self.index = file, name, index
        self.policy: Policy | Network = file
        self._runner = PolicyRunner(file)
        self._state = self._runner.state[0]

    @property
    def state(self) -> Array:
        return self._state

    def act(self, observation: Array, last_action: Array, action: Array) -> Reason:
        """Write the policy's answer into `action`, or NaN and the reason why there is none."""
        try:
            action[:] = self._runner.act(observation, last_action)
        except Exception:  # whatever went wrong, the fallback must fly this tick
            action[:] = math.nan
            self._runner.reset()
            return Reason.EXCEPTION
        if math.isnan(sum(action.tolist())):
            self._runner.reset()  # NaN in the state would stay for ever
        return Reason.NONE


class WatchedSeat(OnnxSeat):
    """Any other graph, which could loop for ever. It runs on a thread of its own."""

    def __init__(self, file: Policy, name: str, index: int, patience: float) -> None:
        super().__init__(file, name, index)
        self._patience = patience
        self._questions: queue.SimpleQueue[tuple[Array, Array] | None] = queue.SimpleQueue()
        self._answers: queue.SimpleQueue[tuple[Array, Reason]] = queue.SimpleQueue()
        self._overdue = False
        threading.Thread(target=self._answer, name="hilkit policy", daemon=True).start()

    def _answer(self) -> None:
        for observation, last_action in iter(self._questions.get, None):
            action = np.empty(4)
            self._answers.put((action, OnnxSeat.act(self, observation, last_action, action)))

    def act(self, observation: Array, last_action: Array, action: Array) -> Reason:
        try:
            if self._overdue:
                self._answers.get_nowait()  # too old to use
            self._questions.put((observation.copy(), last_action.copy()))
            action[:], reason = self._answers.get(timeout=self._patience)
        except queue.Empty:
            action[:], reason = math.nan, Reason.LATE
        self._overdue = reason is Reason.LATE
        return reason

    def close(self) -> None:
        self._runner.abort()
        self._questions.put(None)


def open_seat(policy: Policy | Network, name: str, index: int, patience: float) -> OnnxSeat:
    if isinstance(policy, Network):
        seat = OnnxSeat(Policy.from_network(policy, name), name, index)
        seat.policy = policy
        return seat
    try:
        trusted = len(policy.onnx) <= _LARGEST_TRUSTED and policy.network is not None
    except InputError:
        trusted = False
    return OnnxSeat(policy, name, index) if trusted else WatchedSeat(policy, name, index, patience)
