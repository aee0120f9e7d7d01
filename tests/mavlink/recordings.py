from pymavlink.dialects.v20 import ardupilotmega as dialect


def read_tlog(path):
    """Each frame's time in s from the first, its bytes, and pymavlink's reading of it."""
    content, codec, at, frames = path.read_bytes(), dialect.MAVLink(None), 0, []
    while at + 20 < len(content):
        end = at + 8 + content[at + 9] + 12
        microseconds = int.from_bytes(content[at : at + 8], "big") - int.from_bytes(content[:8], "big")
        frames.append(
            (microseconds / 1e6, content[at + 8 : end], codec.decode(bytearray(content[at + 8 : end])))
        )
        at = end
    return frames
