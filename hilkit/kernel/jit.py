"""The ways in which hilkit compiles a function, and a disk cache that notices every edit."""

import functools
import hashlib
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

Function = TypeVar("Function", bound=Callable[..., Any])

_ROOT = Path(__file__).parents[2]
_IMPORT = re.compile(rb"^from (hilkit[\w.]*) import (\w+)", re.MULTILINE)
# Fused multiply-adds only: NaN keeps its meaning and sums keep their order.
_OPTIONS = {"fastmath": {"contract"}, "error_model": "numpy", "nogil": True}
_INLINE = {"forceinline": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


def inline(function: Function) -> Function:
    """A small compiled function that melts into its compiled callers. Python cannot call it."""
    return cast(Function, numba.njit(function, **_INLINE, **_OPTIONS))


def lean(function: Function) -> Function:
    """As `inline`, for the innermost loops: it counts no references, so it cannot make or return arrays."""
    return cast(Function, numba.njit(function, _nrt=False, **_INLINE, **_OPTIONS))


def compiled(function: Function) -> Function:
    """A compiled function that Python calls. It releases the GIL and is cached on disk."""
    dispatcher = numba.njit(function, cache=True, no_cfunc_wrapper=True, **_OPTIONS)
    # numba stamps its cache with the function's own file, and would miss an edit to a callee elsewhere.
    dispatcher._cache._cache_file._source_stamp = _digest(Path(function.__code__.co_filename))
    return cast(Function, dispatcher)


@functools.cache
def _digest(path: Path) -> str:
    """A hash of a source file and of all that it imports from hilkit, however indirectly."""
    sources: dict[Path, bytes] = {}
    pending = [path]
    while pending:
        source = pending.pop()
        if source not in sources and source.is_file():
            sources[source] = source.read_bytes()
            for module, name in _IMPORT.findall(sources[source]):
                stem = _ROOT.joinpath(*module.decode().split("."))
                pending += [stem.with_suffix(".py"), stem / f"{name.decode()}.py"]
    return hashlib.sha256(b"".join(sources.values())).hexdigest()
