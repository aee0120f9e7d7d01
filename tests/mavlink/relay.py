"""A null-modem cable between two pseudo-terminals."""

import contextlib
import os
import select
import threading
import tty


@contextlib.contextmanager
def serial_cable():
    """Yields the names of two serial devices that are wired to each other."""
    pairs, stop = [os.openpty(), os.openpty()], threading.Event()
    ends = [near for near, _ in pairs]
    for near, far in pairs:
        tty.setraw(far)
        os.set_blocking(near, False)

    def carry():
        while not stop.is_set():
            for end in select.select(ends, [], [], 0.05)[0]:
                with contextlib.suppress(BlockingIOError):  # a wire does not wait for its reader
                    os.write(ends[ends[0] == end], os.read(end, 65536))

    thread = threading.Thread(target=carry, daemon=True)
    thread.start()
    try:
        yield [os.ttyname(far) for _, far in pairs]
    finally:
        stop.set()
        thread.join()
        for descriptor in (*pairs[0], *pairs[1]):
            os.close(descriptor)
