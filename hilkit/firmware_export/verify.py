"""Runs exported files on the test vectors, with whatever tools this machine has."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import onnx

from hilkit.errors import RunError
from hilkit.firmware_export.examples import Examples
from hilkit.firmware_export.source import TEMPLATES, fill, harmless, identifier, number
from hilkit.policy.policy import Policy
from hilkit.policy.runner import PolicyRunner
from hilkit.state import OBSERVATIONS, Array

STRICT = ("-std=c99", "-Wall", "-Wextra", "-Werror", "-pedantic")
CROSS_COMPILER = "arm-none-eabi-gcc"
CORTEX_M4 = ("-mcpu=cortex-m4", "-mthumb", "-mfloat-abi=hard", "-mfpu=fpv4-sp-d16")
_TIMEOUT = 300  # s


@dataclass(frozen=True)
class Verification:
    run_by: tuple[str, ...]  # what ran the exported file; empty if this machine has nothing that can
    largest_difference: float | None = None


@dataclass(frozen=True)
class Footprint:
    """Bytes on a Cortex-M4 at -Os, with the self-test and the observation helper."""

    flash: int
    ram: int  # a bound on the stack; there is no static data


def find_compiler() -> str | None:
    return next(filter(None, map(shutil.which, (os.environ.get("CC") or "cc", "cc", "gcc", "clang"))), None)


def find_lua() -> str | None:
    """Version 5.3 if possible, which is ArduPilot's."""
    for path in filter(None, map(shutil.which, ("lua5.3", "lua53", "lua5.4", "lua54", "lua"))):
        if re.match(r"Lua 5\.[3-9]", _run([path, "-v"], "the Lua interpreter")):
            return path
    return None


def verify_onnx(path: Path, examples: Examples) -> Verification:
    from onnx.reference import ReferenceEvaluator

    policy = Policy.from_bytes(path.read_bytes(), path.stem)
    model = onnx.load_from_string(policy.onnx)
    try:
        onnx.checker.check_model(model, full_check=True)
    except (onnx.checker.ValidationError, onnx.shape_inference.InferenceError) as error:
        raise RunError(f"onnx's checker refuses the exported file: {error}") from None
    first_state = examples.given.shape[1] - policy.signature.states
    observations, last_actions, states = np.split(examples.given, [len(OBSERVATIONS), first_state], axis=1)
    runner = PolicyRunner(policy, len(states))
    runner.state = states
    actions = runner.act_batch(observations, last_actions)
    feed = {"obs": observations, "last_action": last_actions, "state": states}
    with np.errstate(all="ignore"):  # its sigmoid overflows in the branch that it does not take
        reference = list(ReferenceEvaluator(model).run(None, feed))
    results = {
        "onnxruntime": np.hstack([actions, runner.state]),
        "onnx's reference evaluator": np.hstack(reference),
    }
    difference = max(examples.check(rows, f"the exported file in {name}") for name, rows in results.items())
    return Verification(tuple(results), difference)


def c_command(source: Path, compiler: str, folder: Path) -> list[str]:
    """Build, in `folder`, a program that answers lines of inputs and state with an exported source."""
    header = f"{harmless(source.stem)}.h"
    prefix = identifier(source.stem)
    (folder / "check.c").write_text(fill("check.c", header=header, prefix=prefix, PREFIX=prefix.upper()))
    program = str(folder / "check")
    sources = [str(folder / "check.c"), str(source.absolute())]
    _run([compiler, *STRICT, "-O1", "-iquote", str(source.parent), *sources, "-o", program], "the C compiler")
    return [program]


def lua_command(script: Path, interpreter: str) -> list[str]:
    """A command that answers lines of inputs and state with an exported script."""
    return [interpreter, str(TEMPLATES / "check.lua"), str(script)]


def verify_c(source: Path, examples: Examples) -> Verification:
    if not (compiler := find_compiler()):
        return Verification(())
    with tempfile.TemporaryDirectory() as folder:
        answers = _answers(c_command(source, compiler, Path(folder)), examples, "the exported C")
    return Verification((Path(compiler).name,), examples.check(answers, "the exported C"))


def verify_lua(script: Path, examples: Examples) -> Verification:
    if not (interpreter := find_lua()):
        return Verification(())
    answers = _answers(lua_command(script, interpreter), examples, "the exported script")
    return Verification((Path(interpreter).name,), examples.check(answers, "the exported script"))


def measure_footprint(source: Path) -> Footprint | None:
    """None without Arm's cross-compiler."""
    if not shutil.which(CROSS_COMPILER):
        return None
    with tempfile.TemporaryDirectory() as folder:
        compiled = Path(folder) / "policy.o"
        options = (*STRICT, *CORTEX_M4, "-Os", "-ffreestanding", "-fstack-usage", "-c")
        _run([CROSS_COMPILER, *options, str(source.absolute()), "-o", str(compiled)], "the cross-compiler")
        sizes = _run([CROSS_COMPILER.replace("gcc", "size"), str(compiled)], "the cross-compiler")
        frames = re.findall(rb"\t(\d+)\t\S+$", compiled.with_suffix(".su").read_bytes(), re.MULTILINE)
    code, data, zeroed = map(int, sizes.splitlines()[1].split()[:3])
    # Nothing recurses, so no chain of calls needs more than all the frames together.
    return Footprint(code + data, data + zeroed + sum(map(int, frames)))


def _answers(command: Sequence[str], examples: Examples, what: str) -> Array:
    lines = "".join(f"{' '.join(map(number, row))}\n" for row in examples.given)
    return np.array([line.split() for line in _run(command, what, lines).splitlines()], float)


def _run(command: Sequence[str], what: str, given: str = "") -> str:
    try:
        done = subprocess.run(
            command, input=given, capture_output=True, text=True, errors="replace", timeout=_TIMEOUT
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise RunError(f"cannot run {what}: {error}") from None
    if done.returncode:
        raise RunError(f"{what} failed with status {done.returncode}: {done.stderr[:300]}")
    return done.stdout
