"""A policy: a checked ONNX file with a name."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Self

import numpy as np

from hilkit.errors import InputError
from hilkit.files import read_bytes, write_file
from hilkit.policy.info import PolicyInfo, from_metadata, to_metadata
from hilkit.policy.network import Network
from hilkit.policy.onnx_check import Signature, check_weights, mend_column_output, parse, signature_of
from hilkit.policy.onnx_read import read_network
from hilkit.policy.onnx_write import PRODUCER, write_onnx
from hilkit.policy.session import try_first_step

MAX_POLICY_BYTES = 16 << 20
SHIPPED_FOLDER = Path(__file__).parent / "shipped"


@dataclass(frozen=True)
class Policy:
    name: str
    onnx: bytes = field(repr=False)
    info: PolicyInfo
    signature: Signature = field(repr=False)

    @classmethod
    def from_network(cls, network: Network, name: str, info: PolicyInfo | None = None) -> Self:
        if not np.isfinite(network.weights).all():
            raise InputError(f"cannot use the policy {name}: its weights hold NaN or infinity")
        info = info or PolicyInfo()
        content = write_onnx(network, to_metadata(info))
        return cls(name, content, info, signature_of(parse(content)))

    @classmethod
    def from_bytes(cls, content: bytes, name: str) -> Self:
        """Check an ONNX file against the policy contract, and that onnxruntime runs it."""
        with _prefixed(f"cannot use the policy {name}"):
            if len(content) > MAX_POLICY_BYTES:
                raise InputError(f"it is larger than {MAX_POLICY_BYTES >> 20} MiB")
            model = parse(content)
            metadata = {entry.key: entry.value for entry in model.metadata_props}
            if not all(isinstance(text, str) for text in (*metadata, *metadata.values())):
                raise InputError("its metadata is damaged")
            info = from_metadata(metadata, ours=model.producer_name == PRODUCER)
            check_weights(model)
            if mend_column_output(model):
                content = model.SerializeToString()
            signature = signature_of(model)
            try_first_step(content, signature)
        return cls(name, content, info, signature)

    @cached_property
    def network(self) -> Network:
        """What the file computes, without zero weights or idle nodes. Not every ONNX graph has one."""
        with _prefixed(f"cannot convert the policy {self.name}"):
            return read_network(parse(self.onnx), self.signature)

    def save(self, path: Path | str) -> None:
        write_file(Path(path), self.onnx)


def shipped_names() -> list[str]:
    return sorted(path.stem for path in SHIPPED_FOLDER.glob("*.onnx"))


def load_policy(name_or_path: Path | str) -> Policy:
    """A shipped policy by its name, or an ONNX file. A `Path`, or `./robust`, always means a file."""
    names = shipped_names()
    path = Path(name_or_path)
    if isinstance(name_or_path, str):
        if name_or_path in names:
            path = SHIPPED_FOLDER / f"{name_or_path}.onnx"
        elif not path.suffix and path.name == name_or_path and not os.path.exists(path):
            raise InputError(f"no policy {name_or_path!r}: name an ONNX file, or one of {', '.join(names)}")
    return Policy.from_bytes(read_bytes(path, MAX_POLICY_BYTES, "policy"), path.stem)


@contextmanager
def _prefixed(prefix: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{prefix}: {error}") from None
