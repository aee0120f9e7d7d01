"""The exported script inside a real ArduPilot build, which HILKIT_ARDUPILOT_SITL names."""

import json
import os
from pathlib import Path

from hilkit.firmware_export.export import export_policy
from hilkit.policy.policy import load_policy
from tests.mavlink.sitl import Sandbox

# Scripts run on a thread outside lockstep, so a faster clock would make them late on a busy machine.
SPEED = 4
PARAMETERS = "SCR_ENABLE 1\nRC7_OPTION 300\nSCR_DEBUG_OPTS 64\n"  # the last keeps the heap from growing


def test_the_script_hovers_the_tempest_and_gives_it_back(tmp_path):
    export = export_policy(load_policy("robust"), "lua", tmp_path / "ardupilot" / "scripts")
    heap = 1024 * export.manifest["ardupilot"]["heap_kilobytes"]
    (tmp_path / "scripting.parm").write_text(f"{PARAMETERS}SCR_HEAP_SIZE {heap}\n")
    seconds = os.environ.get("HILKIT_LUA_SECONDS", 60)
    with Sandbox(tmp_path) as sandbox:
        sandbox.ardupilot("ardupilot-hil.parm", tmp_path / "scripting.parm")
        run = sandbox.python(Path(__file__).with_name("sitl_pilot.py"), seconds, SPEED)
    assert run.returncode == 0, run.stderr
    flight = json.loads(run.stdout)
    print(flight)
    assert not [text for text in flight["said_in_hover"] if "hilkit" in text]
    assert "hilkit: let go: switched off" in flight["said_after"]  # so it flew until then
    assert flight["rms"] < 0.2
    assert flight["cost"] < 300
    assert flight["drift_after"] < 3
