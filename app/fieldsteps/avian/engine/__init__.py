"""Rolling-window clustering on arrays.

Positions are rows of three coordinates in metres: a map plane with a third coordinate of zero, or
earth-centred coordinates. Times are microseconds. ``rolling.py`` is the way in.
"""
