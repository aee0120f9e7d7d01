"""A piece of a campaign is one call of a pure function. Its result is kept under a digest of that call."""

import hashlib
import json
import time
import zipfile
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, fields, is_dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

from hilkit.errors import InputError
from hilkit.files import check_writable, read_bytes, replacing, write_file
from hilkit.state import Array

FORMAT_VERSION = 1
MARKER = "campaign.json"
CPU_SECONDS = "cpu_seconds"  # in every result: the one entry that differs from run to run

Arrays: TypeAlias = dict[str, Array]


@cache
def source_digest() -> str:
    """Of the code that a result can depend on, which changes more often than the version does."""
    root = Path(__file__).parents[1]
    names = sorted(path.relative_to(root).as_posix() for path in root.rglob("*.py"))
    sources = ((root / name).read_text("utf-8") for name in names if not name.startswith(("cli/", "report/")))
    return hashlib.sha256("".join(sources).encode()).hexdigest()


@dataclass(frozen=True, eq=False)
class Piece:
    kind: str  # a few words for the progress line and the file's name
    effort: float  # roughly the core-seconds that it takes
    work: Callable[..., Arrays]  # a module-level function that uses one core and no files
    arguments: tuple[Any, ...]

    @cached_property
    def key(self) -> str:
        digest = hashlib.sha256()
        for part in _spelled((source_digest(), self.work.__name__, self.arguments)):
            digest.update(b"%d:%b" % (len(part), part))
        return f"{self.kind.lower().replace(' ', '-')}-{digest.hexdigest()[:20]}"


def _spelled(value: Any) -> Iterator[bytes]:
    """Bytes that are equal for equal values, which pickles are not."""
    if is_dataclass(value):
        value = {field.name: getattr(value, field.name) for field in fields(value)}
    if isinstance(value, Mapping):
        value = sorted(value.items())
    if isinstance(value, list | tuple):
        yield b"[%d" % len(value)
        for item in value:
            yield from _spelled(item)
    elif isinstance(value, np.ndarray):
        yield from (f"{value.dtype}{value.shape}".encode(), value.tobytes())
    elif isinstance(value, np.generic):
        yield from _spelled(value.item())
    elif value is None or isinstance(value, bytes | str | int | float):
        yield value if isinstance(value, bytes) else ascii(value).encode()
    else:
        raise TypeError(f"a piece cannot take a {type(value).__name__}")


def perform(work: Callable[..., Arrays], arguments: tuple[Any, ...]) -> Arrays:
    """What a worker does with a piece."""
    start = time.thread_time()
    return work(*arguments) | {CPU_SECONDS: np.array(time.thread_time() - start)}


class Store:
    """The folder of one campaign. It must be new, empty or that campaign's own."""

    def __init__(self, folder: Path, name: str) -> None:
        self._marker, self._pieces, self._name = folder / MARKER, folder / "pieces", name
        check_writable(self._marker)
        if self._marker.exists():
            self._check_marker()
        elif any(not path.name.startswith(".") for path in folder.glob("*")):
            raise InputError(f"the folder {folder} holds files but no campaign; name a new or empty one")

    def _check_marker(self) -> None:
        try:
            marker = json.loads(read_bytes(self._marker, 1 << 20, "campaign marker"))
            version, name = marker["format"], marker["name"]
        except (ValueError, TypeError, KeyError, RecursionError):
            raise InputError(f"{self._marker} is not hilkit's; name a new or empty folder") from None
        folder = self._marker.parent
        if version != FORMAT_VERSION:
            raise InputError(f"{folder} has format {version!r}, and this hilkit reads {FORMAT_VERSION}")
        if name != self._name:
            raise InputError(f"{folder} holds the campaign {name!r}, not {self._name!r}; name another folder")

    def claim(self) -> None:
        write_file(self._marker, json.dumps({"format": FORMAT_VERSION, "name": self._name}) + "\n")

    def load(self, piece: Piece) -> Arrays | None:
        """A piece's result, or None if it is missing or damaged."""
        try:
            with (self._pieces / f"{piece.key}.npz").open("rb") as file:
                if zipfile.ZipFile(file).testzip():  # numpy checks no sum if a damaged shape stops it early
                    return None
                file.seek(0)
                result = dict(np.load(file, allow_pickle=False))
        except Exception:  # zipfile and numpy raise a dozen kinds for damage
            return None
        return result if CPU_SECONDS in result else None

    def save(self, piece: Piece, result: Arrays) -> None:
        with replacing(self._pieces / f"{piece.key}.npz") as scratch, scratch.open("wb") as file:
            np.savez(file, **result)  # type: ignore[arg-type]
