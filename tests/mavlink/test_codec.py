"""Frames against pymavlink's, and against what the real stacks sent."""

import hashlib
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pymavlink.dialects.v10 import ardupilotmega as first
from pymavlink.dialects.v20 import ardupilotmega as dialect

from hilkit.errors import InputError
from hilkit.mavlink.codec import Encoder, Parser
from hilkit.mavlink.signing import Signer, read_key
from tests.mavlink.recordings import read_tlog

KEY = bytes(range(32))


def heartbeats(count):
    codec = dialect.MAVLink(None, 1, 1)
    return [codec.heartbeat_encode(4, 12, 1, number, 4).pack(codec) for number in range(count)]


@pytest.mark.parametrize("name", ["px4_link", "ardupilot_link", "px4_physics"])
def test_recorded_traffic_reads_and_is_written_as_pymavlink_has_it(data, name):
    recorded = read_tlog(data / "autopilots" / f"{name}.tlog")
    stream, parser, frames = b"".join(frame for _, frame, _ in recorded), Parser(), []
    for start in range(0, len(stream), 61):
        frames += parser.feed(stream[start : start + 61])
    assert [frame.raw for frame in frames] == [frame for _, frame, _ in recorded]
    for frame, (_, _, message) in zip(frames, recorded, strict=True):
        if frame.name:
            fields = frame.read()._asdict()
            np.testing.assert_equal(fields, {field: getattr(message, field) for field in fields})
            if "nan" not in str(fields):
                written = Encoder(frame.system, frame.component).encode(frame.name, **fields)
                assert written[5:-2] == frame.raw[5:-2]


def test_version_1_is_written_without_extensions_and_read():
    encoder, codec = Encoder(7, 1), first.MAVLink(None, 7, 1)
    encoder.version = 1
    expected = codec.command_ack_encode(400, 4).pack(codec)
    assert encoder.encode("COMMAND_ACK", command=400, result=4, target_system=9) == expected
    (frame,) = Parser().feed(expected)
    assert (frame.version, frame.system, frame.read().result) == (1, 7, 4)


@given(
    st.lists(st.binary(max_size=30) | st.sampled_from([b"\xfd\xff\x00", b"\xfe\xff", b"\xfd"]), max_size=20)
)
def test_noise_between_frames_loses_and_delays_none(noises):
    parser = Parser()
    for noise, frame in zip(noises, heartbeats(len(noises)), strict=True):
        assert [found.raw for found in parser.feed(noise + frame) if found.name] == [frame]


def test_any_one_flipped_bit_costs_only_its_own_frame():
    before, damaged, after = heartbeats(3)
    for bit in range(8 * len(damaged)):
        flipped = (int.from_bytes(damaged, "little") ^ 1 << bit).to_bytes(len(damaged), "little")
        assert [frame.raw for frame in Parser().feed(before + flipped + after) if frame.name] == [
            before,
            after,
        ]


def test_random_bytes_give_no_message():
    noise = np.random.default_rng(0).bytes(200_000)
    assert not [frame for frame in Parser().feed(noise) if frame.name]


@pytest.mark.parametrize("bad", [math.nan, math.inf])
def test_a_number_that_is_not_finite_is_never_sent(bad):
    with pytest.raises(ValueError, match="not finite"):
        Encoder(1, 1).encode("SET_ATTITUDE_TARGET", q=(1, 0, bad, 0))


def test_text_cannot_drive_a_terminal():
    (frame,) = Parser().feed(Encoder(1, 1).encode("STATUSTEXT", text="a\x1b[2Jb\n"))
    assert frame.read().text == "a[2Jb"


def test_signatures_agree_with_pymavlink_and_replays_and_forgeries_fail():
    codec, signer = dialect.MAVLink(None, 1, 1), Signer(KEY)
    codec.signing.secret_key, codec.signing.sign_outgoing = KEY, True
    ours = Encoder(245, 191, signer).encode("HEARTBEAT", type=18)
    assert codec.decode(bytearray(ours)).get_signed()

    theirs = codec.heartbeat_encode(4, 12, 1, 0, 4).pack(codec)
    assert not signer.accepts(theirs[:-7] + bytes([theirs[-7] ^ 1]) + theirs[-6:])
    assert not Signer(bytes(32)).accepts(theirs)
    assert signer.accepts(theirs)
    assert not signer.accepts(theirs)
    codec.signing.timestamp -= 61 * 100_000
    assert not Signer(KEY).accepts(codec.heartbeat_encode(4, 12, 1, 0, 4).pack(codec))


def test_a_key_is_hex_or_a_passphrase(tmp_path):
    path = tmp_path / "key"
    path.write_text(KEY.hex() + "\r\n")
    assert read_key(path) == KEY
    path.write_text("\ufeffopen sesame\n")
    assert read_key(path) == hashlib.sha256(b"open sesame").digest()
    path.write_text("\n")
    with pytest.raises(InputError, match="empty"):
        read_key(path)
