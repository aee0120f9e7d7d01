"""Exports a policy with its manifest and test vectors, after running what was written."""

import json
import tempfile
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from hilkit.errors import InputError
from hilkit.firmware_export import verify
from hilkit.firmware_export.c import write_c
from hilkit.firmware_export.destination import FORMATS, check_free, companion, format_of, main_file, place
from hilkit.firmware_export.examples import make_examples
from hilkit.firmware_export.manifest import checksum, describe
from hilkit.firmware_export.source import harmless
from hilkit.policy.onnx_check import parse
from hilkit.policy.onnx_write import IR_VERSION, OPSET, PRODUCER
from hilkit.policy.policy import Policy
from hilkit.sim.vehicle import VehicleModel

_VERIFIERS = {"onnx": verify.verify_onnx, "c": verify.verify_c, "lua": verify.verify_lua}


@dataclass(frozen=True)
class Export:
    files: tuple[Path, ...]  # the main file first and the manifest last
    manifest: dict[str, Any]


def export_policy(
    policy: Policy,
    format: str | None = None,
    output: Path | str | None = None,
    vehicle: VehicleModel | None = None,
) -> Export:
    """Write a policy as `onnx`, `c` or `lua`. Nothing is left behind on failure.

    `output` is a file with the format's suffix, or else a folder; by default the current one. Without
    a format, its suffix decides. `vehicle` is the helicopter that a Lua script is for.
    """
    output = None if output is None else Path(output)
    kind = format or format_of(output) or "onnx"
    if kind not in FORMATS:
        raise InputError(f"there is no format {kind!r}; choose {', '.join(FORMATS)}")
    if vehicle and kind != "lua":
        raise InputError("--vehicle is only for --format lua, which turns actions into that vehicle's rates")
    main = main_file(output, policy.name, kind)
    code = [main, *([main.with_name(f"{harmless(main.stem)}.h")] if kind == "c" else [])]
    vectors, manifest_path = companion(main, "vectors.csv"), companion(main, "manifest.json")
    check_free([*code, vectors, manifest_path], manifest_path, named=output)

    examples = make_examples(policy)
    manifest: dict[str, Any] = {"format": kind, **describe(policy)}
    if kind == "onnx":
        texts = [_standard_onnx(policy)]
    elif kind == "c":
        texts = [text.encode() for text in write_c(policy, examples, main.stem)]
    else:
        from hilkit.firmware_export.lua import write_lua

        script, manifest["ardupilot"] = write_lua(policy, examples, vehicle)
        texts = [script.encode()]
    contents = dict(zip(code, texts, strict=True)) | {vectors: examples.csv().encode()}

    with tempfile.TemporaryDirectory() as folder:
        # A plain name, since compilers and interpreters read meaning into some characters.
        trial = Path(folder) / f"{harmless(main.stem)}.{kind}"
        for path, text in zip([trial, trial.with_suffix(".h")], texts, strict=False):
            path.write_bytes(text)
        verification = _VERIFIERS[kind](trial, examples)
        if kind == "c" and (footprint := verify.measure_footprint(trial)):
            manifest["size"] |= {
                "cortex_m4_flash_bytes": footprint.flash,
                "cortex_m4_ram_bytes": footprint.ram,
            }
    manifest["verification"] = {"test_vectors": len(examples.given), **asdict(verification)}
    manifest["files"] = {
        path.name: {"bytes": len(content), "sha256": checksum(content)} for path, content in contents.items()
    }
    contents[manifest_path] = f"{json.dumps(manifest, indent=2)}\n".encode()
    place(contents)
    return Export(tuple(contents), manifest)


def _standard_onnx(policy: Policy) -> bytes:
    """Our own file byte for byte, so that what was flown is what ships. Any other is written anew."""
    model = parse(policy.onnx)
    opsets = [(opset.domain, opset.version) for opset in model.opset_import]
    # Tools that convert or optimise a file keep its producer's name.
    if (model.producer_name, model.ir_version, opsets) == (PRODUCER, IR_VERSION, [("", OPSET)]):
        return policy.onnx
    return Policy.from_network(policy.network, policy.name, policy.info).onnx
