"""A pilot on a SITL build's second link, who takes off, hands over, takes back, and sees hilkit killed.

Run as a program inside the sandbox: safety_pilot.py px4|ardupilot VEHICLE_FILE. It prints what it saw.
"""

import json
import math
import subprocess
import sys
import time

from pymavlink import mavutil

stack, vehicle_file = sys.argv[1:]
px4 = stack == "px4"
OURS, THEIRS = ((6, 0), (4, 3)) if px4 else ((4, 0), (5, 0))  # OFFBOARD and Hold; GUIDED and LOITER
url = "udpin:127.0.0.1:14540" if px4 else "tcp:127.0.0.1:5760"
fly = [sys.executable, "-m", "hilkit", "fly", "--mavlink", url, "--timeout", "200", "--vehicle", vehicle_file]
sticks = {"collective": 1000, "interlock": 1000}


def start(name, *options):
    with open(f"{name}.txt", "w") as output:
        return subprocess.Popen([*fly, "--log", f"{name}.ulg", *options], stdout=output, stderr=output)


def said(name):
    with open(f"{name}.txt") as output:
        return output.read()


def position():
    message = link.messages.get("LOCAL_POSITION_NED")
    return (message.x, message.y, message.z) if message else (0, 0, 0)


def clock():
    return link.messages["ATTITUDE"].time_boot_ms / 1000 if "ATTITUDE" in link.messages else 0


def mode():
    number = link.sysid_state[1].messages["HEARTBEAT"].custom_mode
    return (number >> 16 & 255, number >> 24) if px4 else (number, 0)


def command(number, *parameters):
    link.mav.command_long_send(1, 1, number, 0, *parameters, *[0] * (7 - len(parameters)))


def wait(seconds=math.inf, done=lambda: False, each=lambda: None):
    """In the vehicle's time, with the transmitter and the ground station's heartbeat kept alive."""
    end, sent, asked, deadline = clock() + seconds, 0, -1, time.monotonic() + 200
    while clock() < end and not done():
        assert time.monotonic() < deadline, "the pilot has waited too long"
        link.recv_match(blocking=True, timeout=0.05)
        if time.monotonic() - sent > 0.05:
            sent = time.monotonic()
            link.mav.heartbeat_send(6, 8, 0, 0, 4)
            if not px4:
                channels = [1500, 1500, sticks["collective"], 1500, 65535, 65535, 65535, sticks["interlock"]]
                link.mav.rc_channels_override_send(1, 1, *channels)
            if not clock() or clock() - asked > 1:
                asked = clock()
                each()


def switch(wanted):
    command(176, 1, *wanted)  # even into the present mode, which is how a pilot ends PX4's failsafe
    wait(5, lambda: mode() == wanted, lambda: command(176, 1, *wanted))


def hover(seconds):
    first, places = position(), []
    wait(seconds, each=lambda: places.append(position()))
    return max(math.dist(first, place) for place in places)


first = start("first", "--excite", "noise")
try:
    link = mavutil.mavlink_connection("udpin:127.0.0.1:14550" if px4 else "tcp:127.0.0.1:5762", retries=60)
    wait(
        done=lambda: "LOCAL_POSITION_NED" in link.messages,
        each=lambda: [command(511, n, 1e5) for n in (30, 32)],
    )
    wait(done=lambda: "Ready" in said("first"))
    wait(10)
    seen = {"armed by hilkit": bool(link.motors_armed())}
    switch((4, 2) if px4 else OURS)  # Takeoff; GUIDED, which on the ground must not count as a hand-over
    wait(done=link.motors_armed, each=lambda: command(400, 1))
    if not px4:
        wait(2)
        sticks["interlock"] = 2000
        wait(12)
        command(22, 0, 0, 0, 0, 0, 0, 5)
    wait(done=lambda: position()[2] < -2)
    sticks["collective"] = 1500
    wait(8)
    seen["took over unasked"] = "Took over" in said("first")
    switch(THEIRS)
    wait(10)
    switch(OURS)
    seen["drift"] = hover(60)
    switch(THEIRS)
    wait(5)
    switch(OURS)
    wait(5)
    first.kill()
    seen["drift after the kill"] = hover(2)
    seen["left the mode after the kill"] = mode() != OURS
    second = start("second")
    try:
        wait(done=lambda: "link:" in said("second"))
        wait(5)
        seen["took over after the restart"] = "Took over" in said("second") or (px4 and mode() == OURS)
        switch(THEIRS)
        wait(10)
        switch(OURS)
        wait(10)
        second.terminate()
        seen["drift after the exit"] = hover(2)
        wait(done=lambda: second.poll() is not None)
    finally:
        second.kill()
    print(json.dumps(seen | {"first": said("first"), "second": said("second")}))
finally:
    first.kill()
