"""The only place that imports onnxruntime, so that it is always set up the same way."""

import re
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import onnxruntime

from hilkit.errors import InputError
from hilkit.policy.onnx_check import Signature
from hilkit.policy.onnx_write import IR_VERSION, OPSET
from hilkit.state import ACTIONS, HOVER_ACTION, OBSERVATIONS

STEP_PATIENCE = 2.0  # s; a graph can hold a loop that never ends
_FATAL = 4  # the least that onnxruntime should print, since its errors also arrive as exceptions


def open_session(content: bytes) -> Any:
    """An onnxruntime session that runs on the caller's thread."""
    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = options.inter_op_num_threads = 1
    options.log_severity_level = _FATAL
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return onnxruntime.InferenceSession(content, options, ["CPUExecutionProvider"], enable_fallback=False)


def run_options() -> Any:
    """Setting their `terminate`, from any thread, ends the run under way and fails all later ones."""
    options = onnxruntime.RunOptions()
    options.log_severity_level = _FATAL
    # The default. Left unset, each run looks it up through a C++ exception, which takes 25 µs.
    options.add_run_config_entry("gpu_graph_id", "0")
    return options


@contextmanager
def time_limit(options: Any) -> Iterator[None]:
    timer = threading.Timer(STEP_PATIENCE, setattr, (options, "terminate", True))
    timer.start()
    try:
        yield
    finally:
        timer.cancel()


def try_first_step(content: bytes, signature: Signature) -> None:
    """Refuse a file that onnxruntime cannot run, or whose first step has the wrong shape or is not finite."""
    inputs = {
        signature.obs: np.zeros(len(OBSERVATIONS)),
        signature.last_action: HOVER_ACTION,
        signature.state: np.zeros(signature.states),
    }
    widths = {signature.action: len(ACTIONS), signature.next_state: signature.states}
    names = [name for name in widths if name]
    feed = {name: np.array([row], np.float32) for name, row in inputs.items() if name}
    try:
        session, options = open_session(content), run_options()
        with time_limit(options):
            results = session.run(names, feed, options)
    except Exception as error:  # onnxruntime's errors share no base class
        raise InputError(f"onnxruntime cannot run it: {plain_reason(error)}") from None
    for name, result in zip(names, results, strict=True):
        if result.shape != (1, widths[name]):
            raise InputError(f"{name[:60]!r} has shape {list(result.shape)}, not [N, {widths[name]}]")
        if not np.isfinite(result).all():
            raise InputError(f"{name[:60]!r} is NaN or infinite at rest on the target")


def plain_reason(error: Exception) -> str:
    """An onnxruntime message without its status codes and C++ source locations."""
    if "terminate flag" in str(error):
        return f"a step was stopped, as any is that takes {STEP_PATIENCE:g} s"
    if re.search("official released onnx opset|Unsupported model IR version", str(error)):
        return f"its ONNX version is too new; save it with opset {OPSET} and IR version {IR_VERSION}"
    text = re.sub(r"\[ONNXRuntimeError\] : \d+ : \w+ : ", "", " ".join(str(error).split()))
    return re.sub(r"/\S+\.(?:cc|h):\d+ .*?\)(?: const)? (?=[A-Z])", "", text)[:300]
