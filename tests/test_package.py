import json
import os
import subprocess
import sys
import zipfile

import pytest

from hilkit.cli.main import COMMANDS

HEAVY = ("numpy", "numba", "onnx", "onnxruntime", "scipy", "matplotlib", "rich", "pymavlink")


def python(*arguments, **keywords):
    return subprocess.run(
        [sys.executable, *map(str, arguments)], capture_output=True, text=True, check=True, **keywords
    )


def test_a_built_wheel_hovers_outside_the_checkout_and_opens_no_socket(root, tmp_path):
    python("-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path, cwd=root)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
        packed = {name for name in wheel.namelist() if name.startswith("hilkit/")}
    files = (
        path for path in (root / "hilkit").rglob("*") if path.is_file() and "__pycache__" not in path.parts
    )
    assert packed == {path.relative_to(root).as_posix() for path in files}

    script = """
import os, sys
sys.addaudithook(lambda event, arguments: event.startswith("socket.") and os._exit(9))
import hilkit.cli.main
assert "site" in hilkit.__file__ and os.environ["ORT_DISABLE_TELEMETRY"] == "1"
hilkit.cli.main.main(["fly", "--sim", "--wind", "3,-2", "--speed", "max", "--seed", "0", "--json"])
"""
    environment = {**os.environ, "PYTHONPATH": str(tmp_path / "site"), "HOME": str(tmp_path / "home")}
    del environment["ORT_DISABLE_TELEMETRY"]
    done = python("-c", script, cwd=tmp_path, env=environment)
    assert done.stderr.startswith("Compiling")
    result = json.loads(done.stdout)
    assert (result["steps"], len(result["swaps"])) == (600, 1)
    assert result["return"] > -25
    assert not (tmp_path / "home").exists()  # onnxruntime's telemetry would keep its identity there


def test_help_loads_no_heavy_library():
    script = f"""
import sys
from hilkit.cli.main import cli
for arguments in [[], *([name] for name in {list(COMMANDS)})]:
    cli.main([*arguments, "--help"], standalone_mode=False)
print([name for name in {HEAVY} if name in sys.modules], file=sys.stderr)
"""
    assert python("-c", script).stderr.strip() == "[]"


@pytest.mark.parametrize(("arguments", "cause"), [(["hover"], "hover"), (["fly", "--wnd", "1,1"], "--wind")])
def test_a_mistyped_command_gets_one_line(hilkit, arguments, cause):
    assert hilkit(*arguments).refused(cause)


def test_a_failed_job_still_prints_one_json_object(hilkit):
    hilkit("fly", "--sim", "--speed", "max", "--duration", 0.5, "--log", "short.ulg")
    run = hilkit("fit", "short.ulg", "--json")
    assert run.status == 1
    assert run.json["error"] in run.err
