"""Reading small files within a limit, and writing files so that nothing is lost."""

import itertools
import os
import tomllib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from hilkit.errors import InputError

MAX_TOML_BYTES = 1 << 20


def read_bytes(path: Path, limit: int, what: str) -> bytes:
    """The content of a file of at most `limit` bytes; `what` names its kind in errors."""
    try:
        with path.open("rb") as file:
            content = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read the {what} {path}: {error.strerror}") from None
    if len(content) > limit:
        raise InputError(f"{path} is larger than a {what} may be ({limit >> 20} MiB)")
    return content


def read_toml(path: Path, what: str) -> dict[str, Any]:
    try:
        return tomllib.loads(read_bytes(path, MAX_TOML_BYTES, what).decode("utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"the {what} {path} is not TOML in UTF-8: {error}") from None


def check_writable(path: Path) -> None:
    """Refuse an output file before the work that would fill it begins."""
    if path.is_dir():
        raise InputError(f"cannot write {path}: it is a folder")
    existing = next(folder for folder in path.absolute().parents if folder.exists())
    if not existing.is_dir() or not os.access(existing, os.W_OK):
        raise InputError(f"cannot write {path}: {existing} is not a writable folder")


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` on success, so no reader sees half a file."""
    check_writable(path)
    if path.exists() and not path.is_file():  # a device or pipe, which a rename would destroy
        yield path
        return
    path = path.resolve()
    scratch = path.with_name(f".{path.name}.{os.getpid()}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        yield scratch
        scratch.replace(path)
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    finally:
        scratch.unlink(missing_ok=True)


def write_file(path: Path, content: bytes | str) -> None:
    with replacing(path) as scratch:
        scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def unused_path(path: Path) -> Path:
    """`path`, or the first of `name-2.ext`, `name-3.ext`, ... that does not exist."""
    numbered = (path.with_stem(f"{path.stem}-{number}") for number in itertools.count(2))
    return next(candidate for candidate in itertools.chain([path], numbered) if not candidate.exists())
