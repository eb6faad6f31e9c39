"""What an earlier run hands on to the next."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from types import MappingProxyType
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.arrays import Floats, Integers, Singles
from fieldsteps.avian.engine.tracking import Timeline
from fieldsteps.avian.inputs.mortality import Signal
from fieldsteps.files.labels import Labels


class Checkpoint(NamedTuple):
    """Where the rolling windows stand. Times are microseconds."""

    #: The end of the last window that was in step. A run's final window ends at its last fix
    #: instead, so the next run starts again from here.
    end: int
    #: The start of the next window. Earlier fixes have their final cluster.
    settled: int
    #: Fixes before this time count towards their clusters' centres through the history alone.
    horizon: int
    #: The highest cluster number so far.
    highest: int


class SavedFixes(NamedTuple):
    """The fixes of all earlier runs."""

    tracks: Labels
    times: Integers
    #: Rows of longitude and latitude.
    degrees: Floats
    behaviours: Labels
    speeds: Singles
    #: Each one's row in the table of sites, or -1.
    site_of: Integers
    #: Each one's cluster number at the checkpoint, or 0.
    numbers: Integers


class Inherited(NamedTuple):
    """The totals of sites whose older fixes were not saved, as in format 2."""

    #: The measures of the fixes up to the time ``before``, by row in the table of sites.
    totals: pd.DataFrame
    before: int


class Alarm(NamedTuple):
    """A bird's alarm, whether or not it was checked."""

    status: str
    since: int
    is_new: bool
    #: When it became an alarm, or 0 if that is not known.
    raised: int = 0
    #: What it rests on. It is a new alarm once one of these appears or grows.
    grounds: Mapping[str, int] = MappingProxyType({})
    #: Whether a motionless bird's tag has stopped too, and whether that is news.
    is_silent: bool = False
    is_newly_silent: bool = False
    #: When the bird was last known to be there. A stay that begins later is another alarm.
    until: int = 0


class News(NamedTuple):
    """What a run marked as changed, which a repeat of that run marks again."""

    #: When these changes were first marked.
    moment: int
    #: By ID, the ``change`` of each site that has one, and the site that it split from.
    changes: dict[str, tuple[str, str | None]]
    #: The IDs that ended, each with its heir.
    ended: dict[str, str | None]


@dataclass(frozen=True)
class Previous:
    """An earlier run."""

    fixes: SavedFixes
    #: Every site so far: ``clust_id``, the ``number`` of its cluster, and its measures.
    sites: pd.DataFrame
    checkpoint: Checkpoint
    #: The open clusters' fixes before the horizon, with longitudes and latitudes as points.
    history: Timeline
    #: The settings that shaped its clusters; empty if the file does not say.
    settings: dict[str, Any]
    #: The highest number in any ID so far.
    highest: int
    #: The period of all runs so far, and the time at which its sites were judged active.
    start: int
    end: int
    moment: int
    #: By bird.
    alarms: dict[str, Alarm] = field(default_factory=dict)
    mortality: dict[str, Signal] = field(default_factory=dict)
    #: Each name that was replaced, with the present one and the record's end at the time.
    former_names: dict[str, tuple[str, int]] = field(default_factory=dict)
    news: News | None = None
    inherited: Inherited | None = None
    #: The checksum of the file that it was read from.
    checksum: int | None = None
