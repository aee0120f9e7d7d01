"""Runs a policy file through onnxruntime, step by step, carrying its state."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hilkit.errors import RunError
from hilkit.policy.policy import Policy
from hilkit.policy.session import open_session, plain_reason, run_options, time_limit
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATIONS, Array

_LOW, _HIGH = np.full(len(ACTIONS), -1.0), np.full(len(ACTIONS), 1.0)


class PolicyRunner:
    """One thread, warmed up, on buffers that onnxruntime reads and writes in place.

    Actions are float64 and clipped to ±1, whether or not the graph does it. NaN is passed on.
    """

    def __init__(self, policy: Policy, batch: int = 1) -> None:
        self.policy = policy
        signature = policy.signature
        widths = (len(OBSERVATIONS), len(ACTIONS), signature.states, len(ACTIONS), signature.states)
        buffers = [np.zeros((batch, width), np.float32) for width in widths]
        self._observations, self._last_actions, self._state, self._actions, self._next_state = buffers
        self._first_action = self._actions[0]
        self._recurrent = signature.states > 0
        self._session, self._options = open_session(policy.onnx), run_options()
        self._run = self._run_against_time if signature.loops else self._session.run_with_iobinding
        rows = [slice(row, row + 1) for row in range(batch)] if signature.single else [slice(None)]
        self._bindings = [self._bind([buffer[part] for buffer in buffers]) for part in rows]
        self.act_batch(0.0, HOVER_ACTION)
        self.reset()

    @property
    def state(self) -> Array:
        """The state [batch, k] that the next step reads. It may be written, in place or by assignment."""
        return self._state

    @state.setter
    def state(self, values: ArrayLike) -> None:
        self._state[...] = values

    def reset(self) -> None:
        self._state.fill(0)

    def abort(self) -> None:
        """From any thread: make the step under way, and every later one, raise RunError."""
        self._options.terminate = True

    def act(self, observation: ArrayLike, last_action: ArrayLike = HOVER_ACTION) -> Array:
        """The action [4] for an observation [12] and the action sent on the tick before."""
        self._step(observation, last_action)
        return _clipped(self._first_action)

    def act_batch(self, observations: ArrayLike, last_actions: ArrayLike = HOVER_ACTION) -> Array:
        """The actions [batch, 4] for observations [batch, 12] and last actions [batch, 4]."""
        self._step(observations, last_actions)
        return _clipped(self._actions)

    def _step(self, observations: ArrayLike, last_actions: ArrayLike) -> None:
        self._observations[...] = observations
        self._last_actions[...] = last_actions
        try:
            for binding in self._bindings:
                self._run(binding, self._options)
        except RuntimeError as error:
            raise RunError(f"the policy {self.policy.name} failed: {plain_reason(error)}") from None
        if self._recurrent:
            self._state[...] = self._next_state

    def _run_against_time(self, binding: Any, options: Any) -> None:
        with time_limit(options):
            self._session.run_with_iobinding(binding, options)

    def _bind(self, buffers: list[Array]) -> Any:
        signature = self.policy.signature
        binding = self._session.io_binding()
        names = (
            signature.obs,
            signature.last_action,
            signature.state,
            signature.action,
            signature.next_state,
        )
        binders = [binding.bind_input] * 3 + [binding.bind_output] * 2
        for bind, name, buffer in zip(binders, names, buffers, strict=True):
            if name:
                bind(name, "cpu", 0, np.float32, buffer.shape, buffer.ctypes.data)
        return binding


def _clipped(actions: Array) -> Array:
    """Twice as quick as `np.clip` on so few numbers."""
    clipped = actions.astype(float)
    return np.minimum(np.maximum(clipped, _LOW, out=clipped), _HIGH, out=clipped)
