"""`hilkit export`"""

from pathlib import Path
from typing import TYPE_CHECKING

import click

from hilkit.cli import options
from hilkit.cli.output import announce_compiling, finish

if TYPE_CHECKING:
    from hilkit.firmware_export.export import Export

_TOOLS = {"c": "C compiler", "lua": "Lua 5.3 interpreter"}


@click.command()
@click.argument("policy")
@click.option(
    "--format",
    "kind",
    type=click.Choice(["onnx", "c", "lua"], case_sensitive=False),
    help="By default the suffix of PATH, or else onnx.",
)
@click.option(
    "-o",
    "--output",
    type=options.FILE,
    metavar="PATH",
    help="A file ending in .onnx, .c or .lua, or a folder. By default the current folder.",
)
@click.option(
    "--vehicle",
    type=options.FILE,
    metavar="FILE",
    help="The helicopter that a Lua script is for. Without it, the script engages only in SITL.",
)
@options.as_json
def command(policy: str, kind: str | None, output: Path | None, vehicle: Path | None, as_json: bool) -> None:
    """Write POLICY, a shipped policy's name or an ONNX file, as ONNX, C or ArduPilot Lua.

    A manifest and test vectors go beside it. What was written is run on the test vectors first.
    """
    from hilkit.firmware_export.export import export_policy
    from hilkit.policy.policy import load_policy

    model = None
    if vehicle:
        from hilkit.sim.vehicle_file import load_vehicle

        model = load_vehicle(vehicle)
        announce_compiling()
    export = export_policy(load_policy(policy), kind, output, model)
    finish(_summary(export), {"files": export.files, "manifest": export.manifest}, as_json)


def _summary(export: "Export") -> str:
    manifest = export.manifest
    size, verification = manifest["size"], manifest["verification"]
    lines = [f"Wrote {path}" for path in export.files]
    lines.append(f"{size['weights']:,} weights, {size['nodes']:,} nodes, {size['states']:,} states.")
    if flash := size.get("cortex_m4_flash_bytes"):
        lines.append(f"On a Cortex-M4: {flash:,} bytes of flash and {size['cortex_m4_ram_bytes']:,} of RAM.")
    if verification["run_by"]:
        lines.append(
            f"Verified with {' and '.join(verification['run_by'])}: within "
            f"{verification['largest_difference']:.1g} on {verification['test_vectors']} test vectors."
        )
    else:
        lines.append(
            f"The network matches the policy file, but the code was NOT run: no {_TOOLS[manifest['format']]} "
            "was found. Its self-test checks it on the target."
        )
    if ardupilot := manifest.get("ardupilot"):
        lines.append(
            f"A tick takes at most {ardupilot['instructions_per_tick']:,} of ArduPilot's "
            f"{ardupilot['instruction_budget']:,} instructions. "
            f"Loading needs about {ardupilot['heap_kilobytes']} kB of SCR_HEAP_SIZE."
        )
        if ardupilot["simulation_only"]:
            lines.append("The script engages only in SITL. For an aircraft, give its fitted --vehicle file.")
    elif not manifest["conditions_passed"]:
        lines.append("The file records no conditions that it passed: check it with `hilkit evaluate`.")
    return "\n".join(lines)
