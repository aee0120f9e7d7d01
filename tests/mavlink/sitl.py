"""Starts the user's own SITL builds. They listen on every address, so each gets a loopback-only network.

HILKIT_ARDUPILOT_SITL names the program arducopter-heli. HILKIT_PX4_SITL names the folder px4_sitl_default,
or the program px4 in it. HILKIT_PX4_HITL names a build without lockstep, by default px4_sitl_nolockstep
beside that folder.
"""

import contextlib
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

FLIGHT = Path(__file__).parents[2] / "flight"
HOME = "47.397742,8.545594,488,0"
# What a board's start-up does under SYS_HITL = 1, in place of these lines of the SITL build's.
_HITL_START_UP = {
    ". px4-rc.simulator": ":",
    "battery_simulator start": ":",
    "system_power_simulator start": ":",
    "\nsensors start": "\nsensors start -h",
    "\ncommander start": "\ncommander start -h",
    "pwm_out_sim start -m sim": "pwm_out_sim start -m hil",
    ". px4-rc.mavlink": 'mavlink start -d "$HITL_DEVICE" -b 921600 -r 80000 -m onboard -x',
}


def _build(variable, what):
    if not os.environ.get(variable):
        pytest.skip(f"set {variable} to {what}")
    return Path(os.environ[variable]).resolve(strict=True)


def _px4_folder(build):
    return build if build.is_dir() else build.parents[1]


class Sandbox:
    """A folder and a network of their own. Everything started in it is killed on leaving."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self._processes = []

    def __enter__(self):
        as_user = os.geteuid() != 0
        command = [
            "unshare",
            "-rn" if as_user else "-n",
            "sh",
            "-c",
            "ip link set lo up && echo up && exec cat",
        ]
        if not shutil.which("unshare"):
            pytest.skip("a SITL build needs a network namespace, and there is no unshare")
        self._holder = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        if self._holder.stdout.readline() != b"up\n":
            self._holder.communicate()
            pytest.skip("a SITL build needs a network namespace, and none can be made")
        user = ["-U", "--preserve-credentials"] if as_user else []
        self._enter = ["nsenter", "-t", str(self._holder.pid), "-n", *user]
        return self

    def __exit__(self, *error):
        for process in self._processes:  # both stacks ignore SIGTERM while they wait for physics
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        self._holder.communicate()

    def start(self, name, command, **environment):
        """Start a program in the folder `name`, with its output in console.txt there."""
        folder = self.folder / name
        folder.mkdir(exist_ok=True)
        with (folder / "console.txt").open("w") as console:
            process = subprocess.Popen(
                [*self._enter, *map(str, command)],
                cwd=folder,
                env=os.environ | environment,
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        self._processes.append(process)
        return process

    def python(self, *arguments, timeout=1800):
        command = [*self._enter, sys.executable, *map(str, arguments)]
        return subprocess.run(command, cwd=self.folder, capture_output=True, text=True, timeout=timeout)

    def hilkit(self, *arguments, timeout=1800):
        return self.python("-m", "hilkit", *arguments, timeout=timeout)

    def ardupilot(self, *parameter_files, options=()):
        """Its scripts and logs are in the folder `ardupilot`. A bare file name is one of flight/."""
        program = _build("HILKIT_ARDUPILOT_SITL", "your build of arducopter-heli")
        defaults = ",".join(str(FLIGHT / name) for name in parameter_files)
        model = ["--model", "JSON:127.0.0.1", "--home", HOME]
        return self.start("ardupilot", [program, *model, "--defaults", defaults, *options])

    def px4(self, *parameter_files, hitl_device=None):
        """Its logs are in the folder `px4`. With a serial device, it takes a board's HITL path over that."""
        build = _px4_folder(_build("HILKIT_PX4_SITL", "your build folder px4_sitl_default"))
        if hitl_device:
            build = _px4_folder(
                Path(os.environ.get("HILKIT_PX4_HITL", build.with_name("px4_sitl_nolockstep")))
            )
            if not (build / "bin" / "px4").is_file():
                pytest.skip("set HILKIT_PX4_HITL to your build folder px4_sitl_nolockstep")
        start_up = self.folder / "px4-etc"
        shutil.copytree(build / "etc", start_up)
        shutil.copy(FLIGHT / "16001_hilkit", start_up / "init.d-posix" / "airframes")
        command = [build / "bin" / "px4", "-d", start_up]
        script = start_up / "init.d-posix" / "rcS"
        text = script.read_text() + "\ntrue\n"  # a build without the last optional module must not stop
        if hitl_device:
            for line, replacement in _HITL_START_UP.items():
                text = text.replace(line, replacement)
            # Its clock is the machine's uptime, and its estimator starts only near zero, as on a board.
            uptime = int(float(Path("/proc/uptime").read_text().split()[0]))
            command = ["unshare", "-T", "--monotonic", 1 - uptime, "--fork", *command]
        script.write_text(text)
        files = ":".join(str(FLIGHT / name) for name in parameter_files)
        environment = {"PX4_SYS_AUTOSTART": "16001", "HILKIT_PARAMS": files, "HITL_DEVICE": hitl_device or ""}
        return self.start("px4", command, **environment)
