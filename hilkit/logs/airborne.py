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
    return ~(_moving_mean(grounded | overturned, _MARGIN / period) > 0)


def _resting(observations: Array, actions: Array, period: float) -> Array:
    """Far too little collective to fly, and yet not falling: something else holds the vehicle up."""
    collective, reach = actions[:, 3], max(0.4 / period, 2)
    level = _moving_mean(np.abs(observations[:, 2]) > _STILL, reach) == 0
    kept_up = _moving_mean(np.nan_to_num(collective), reach)[level & np.isfinite(collective)]
    if not len(kept_up):
        return np.zeros(len(collective), bool)
    hover = np.percentile(kept_up, 85)  # not the median, since a log may be mostly on the ground
    return level & (_moving_mean(collective < hover - max(0.15, 0.65 * abs(hover)), reach) == 1)


def _moving_mean(values: Array, reach: float) -> Array:
    """The mean within `reach` rows of each row."""
    rows, reach = np.arange(len(values)), round(min(reach, len(values)))
    total = np.append(0, np.cumsum(values))
    start, stop = np.maximum(rows - reach, 0), np.minimum(rows + reach + 1, len(values))
    return (total[stop] - total[start]) / (stop - start)
