"""The two kinds of file that MoveApps keeps tracks in: move2 for R, MovingPandas for Python.

Both state which columns hold the time and the track. ``Source.stated`` keeps that, so that it
counts for more than a usual name.
"""
