"""Which windows are examined. Times are microseconds, in order."""

import numpy as np

from fieldsteps.arrays import Integers


def every_window_end(first: int, end: int, step: int) -> Integers:
    """Ends that advance by one step, the last of them moved back to the end of the period."""
    return np.append(np.arange(first, end, step), end)


def r_app_window_ends(
    start: int,
    end: int,
    window: int,
    step: int,
    fixes: Integers,
    eligible: Integers,
    still: Integers | None,
) -> Integers:
    """The ends of the windows that the R app does not find thin.

    ``still`` has the times of fixes with a behaviour other than travelling, if behaviour is used.
    """

    def count(times: Integers, first: int, last: int) -> int:
        return int(times.searchsorted(last, "right") - times.searchsorted(first, "left"))

    ends: list[int] = []
    current = start + window
    while True:
        current = min(current, end)
        first = current - window
        is_thin = count(fixes, first, current) < 3 or (
            still is not None and count(still, first, current) < 2
        )
        if not is_thin:
            ends.append(current)
        if current == end:
            break
        if not is_thin or count(eligible, max(first, ends[-1] + 1) if ends else first, current):
            current += step
        elif len(fixes) and fixes[-1] > current:
            current = int(fixes[fixes.searchsorted(current, "right")]) + window
        else:
            break
    return np.array(ends, np.int64)
