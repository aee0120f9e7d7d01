"""Which rows of a table were spent in the air."""

import numpy as np

from hilkit.state import Array

_MARGIN = 1.0  # s left out beside the ground, since contact begins before any detector says so
_STILL = 1.0  # m/s
_OVERTURNED = 0.45  # qx² + qy² at a tilt of 84°


def flying(observations: Array, actions: Array, period: float, flags: Array | None = None) -> Array:
    """`flags` is the vehicle's own word, where the log has it."""
    overturned = np.square(observations[:, 9:11]).sum(axis=1) > _OVERTURNED
    grounded = _resting(observations, actions, period) | (False if flags is None else ~flags)
    return ~(_share(grounded | overturned, _MARGIN / period) > 0)


def _resting(observations: Array, actions: Array, period: float) -> Array:
    """Far too little collective to fly, and yet not falling: something else holds the vehicle up."""
    collective = actions[:, 3]
    known = collective[np.isfinite(collective)]
    if not len(known):
        return np.zeros(len(collective), bool)
    # The highest level that is kept up, since a log may be mostly on the ground.
    hover = np.percentile(known, 85)
    low = collective < hover - max(0.15, 0.65 * abs(hover))
    falling = np.abs(observations[:, 2]) > _STILL
    return _share(low & ~falling, max(0.4 / period, 2)) == 1


def _share(marks: Array, reach: float) -> Array:
    """The share of marked rows within `reach` rows of each row."""
    rows, reach = np.arange(len(marks)), round(min(reach, len(marks)))
    total = np.append(0, np.cumsum(marks))
    start, stop = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(marks))
    return (total[stop] - total[start]) / (stop - start)
