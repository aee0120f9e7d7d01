"""hilkit takes a helicopter from a flight log to an evolved controller on an autopilot."""

import os

__version__ = "0.1.0"

# onnxruntime reports to its maker unless this is set before it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
