"""MAVLink 2 message signing."""

import hashlib
import hmac
import re
import time
from pathlib import Path

from hilkit.errors import InputError
from hilkit.files import read_bytes

SIGNATURE_BYTES = 13  # the link's number, a timestamp of 6 bytes and a digest of 6
_EPOCH = 1420070400  # timestamps count from the start of 2015
_TICKS_A_SECOND = 100_000
_NEW_STREAM_AGE = 60 * _TICKS_A_SECOND


def read_key(path: Path) -> bytes:
    """The key in a file: 64 hexadecimal digits, or a passphrase, which is hashed with SHA-256."""
    try:
        text = read_bytes(path, 1 << 20, "signing key").decode("utf-8-sig").strip()
    except UnicodeDecodeError:
        raise InputError(f"the signing key {path} is not text in UTF-8") from None
    if not text:
        raise InputError(f"the signing key {path} is empty")
    if re.fullmatch("[0-9a-fA-F]{64}", text):
        return bytes.fromhex(text)
    return hashlib.sha256(text.encode()).digest()


class Signer:
    """Signs frames, and accepts only frames that carry the same key and are not replays."""

    def __init__(self, key: bytes) -> None:
        self._key = key
        self._timestamp = 0
        self._newest: dict[tuple[int, int, int], int] = {}

    def _now(self) -> int:
        return max(self._timestamp, int((time.time() - _EPOCH) * _TICKS_A_SECOND))

    def _digest(self, content: bytes) -> bytes:
        return hashlib.sha256(self._key + content).digest()[:6]

    def sign(self, frame: bytes) -> bytes:
        self._timestamp = self._now() + 1
        stamped = frame + b"\0" + self._timestamp.to_bytes(6, "little")
        return stamped + self._digest(stamped)

    def accepts(self, frame: bytes) -> bool:
        if not hmac.compare_digest(self._digest(frame[:-6]), frame[-6:]):
            return False
        stream, timestamp = (frame[5], frame[6], frame[-13]), int.from_bytes(frame[-12:-6], "little")
        if timestamp <= self._newest.get(stream, self._now() - _NEW_STREAM_AGE):
            return False
        self._newest[stream] = timestamp
        self._timestamp = max(self._timestamp, timestamp)
        return True
