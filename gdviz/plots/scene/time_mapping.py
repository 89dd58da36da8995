"""Playback easing, which keeps the fast-changing early steps visible for any run length."""

import math

LINEAR_STEPS = 12.0  # approximate number of steps played at constant speed before accelerating


def compute_eased_playhead(fraction: float, length: float, linear_threshold: float) -> float:
    """Return the playhead position after a fraction of the playback time.

    Parameters
    ----------
    fraction
        Elapsed fraction of the playback time, in [0, 1].
    length
        Length of the timeline, in playhead units.
    linear_threshold
        Position, in playhead units, at which growth changes from linear to exponential.
    """
    return (
        length
        if fraction >= 1
        else linear_threshold * math.expm1(fraction * math.log1p(length / linear_threshold))
    )


def compute_time_fraction(playhead: float, length: float, linear_threshold: float) -> float:
    """Return the fraction of the playback time at `playhead`; the inverse of `compute_eased_playhead`.

    Parameters
    ----------
    playhead, length, linear_threshold
        As in `compute_eased_playhead`, all in playhead units.
    """
    return math.log1p(playhead / linear_threshold) / math.log1p(length / linear_threshold) if length else 0.0
