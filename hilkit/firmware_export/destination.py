"""Where an export's files go, and putting them there all together or not at all."""

import json
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from hilkit.errors import InputError
from hilkit.files import check_writable, read_bytes, replacing
from hilkit.firmware_export.manifest import checksum
from hilkit.firmware_export.source import harmless

FORMATS = ("onnx", "c", "lua")
_LARGEST_FILE = 64 << 20


def format_of(output: Path | None) -> str | None:
    """The format that a file's name implies."""
    suffix = output.suffix[1:].lower() if output and not output.is_dir() else ""
    return "c" if suffix == "h" else suffix if suffix in FORMATS else None


def main_file(output: Path | None, name: str, kind: str) -> Path:
    """A path with the format's suffix names the file. Any other names its folder."""
    implied = format_of(output)
    if output and implied:
        if implied != kind:
            raise InputError(
                f"{output} is not a name for the format {kind}: end it in .{kind}, or name a folder"
            )
        return output.with_suffix(".c") if output.suffix.lower() == ".h" else output
    return (output or Path()) / f"{harmless(name)}.{kind}"


def companion(main: Path, ending: str) -> Path:
    """A file beside the main one. Exports in several formats can share a folder."""
    return main.with_name(f"{harmless(main.stem)}{main.suffix}.{ending}")


def check_free(paths: Iterable[Path], manifest: Path, named: Path | None) -> None:
    """Only a file that the user named, or an earlier export's that is still as written, may be replaced."""
    listed = _listed_checksums(manifest)
    for path in paths:
        check_writable(path)
        if path == named or not path.exists() or (path == manifest and listed):
            continue
        if not path.is_file() or checksum(read_bytes(path, _LARGEST_FILE, "file")) != listed.get(path.name):
            raise InputError(
                f"{path} exists and is not as an export left it: move it, or give -o another name"
            )


def _listed_checksums(manifest: Path) -> dict[str, str]:
    with suppress(ValueError, TypeError, KeyError, AttributeError, RecursionError):
        if manifest.is_file():
            files = json.loads(read_bytes(manifest, _LARGEST_FILE, "manifest"))["files"]
            return {name: about["sha256"] for name, about in files.items()}
    return {}


def place(contents: Mapping[Path, bytes]) -> None:
    """Write every file under a scratch name before any takes its own."""
    missing = [folder for folder in next(iter(contents)).parents if not folder.exists()]
    try:
        with ExitStack() as stack:
            for path, content in contents.items():
                stack.enter_context(replacing(path)).write_bytes(content)
    except BaseException:
        for folder in missing:
            with suppress(OSError):
                folder.rmdir()
        raise
