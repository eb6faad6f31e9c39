"""The clusters with their IDs."""

from dataclasses import dataclass

import numpy as np

from fieldsteps.arrays import Flags
from fieldsteps.avian.continuity import Succession, follow
from fieldsteps.avian.inputs.fixes import Fixes
from fieldsteps.avian.inputs.times import DAY
from fieldsteps.avian.method import Clustering
from fieldsteps.avian.saved import Previous, memory_bytes, memory_rows
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites import Sites


@dataclass(frozen=True)
class Findings:
    clustering: Clustering
    sites: Sites
    ids: list[str]
    is_active: Flags
    #: The highest number given so far, by this run or any before it.
    highest: int
    previous: Previous | None
    succession: Succession | None

    def ended(self) -> dict[str, str | None]:
        """Earlier active IDs that are gone, each with the ID that now has its fixes, if any."""
        ended = self.succession.ended if self.succession else {}
        return {name: self.ids[heir] if heir >= 0 else None for name, heir in ended.items()}

    def memory(self) -> bytes:
        """The content of ``previous.parquet``."""
        rows = [memory_rows(self.sites, self.ids, self.sites.members)]
        if self.previous and self.succession:
            dormant = self.succession.dormant
            rows.append(memory_rows(self.previous.sites, self.previous.ids, dormant))
        return memory_bytes(rows, self.highest, self.clustering.end)


def name_clusters(
    fixes: Fixes, clustering: Clustering, previous: Previous | None, settings: AvianSettings
) -> Findings:
    """Give each cluster its ID: an earlier run's if it continues one, or else a new number."""
    is_used = np.bincount(clustering.numbers, minlength=1) > 0
    is_used[0] = False
    numbers = np.flatnonzero(is_used)
    sites = Sites(fixes, (np.cumsum(is_used) - 1)[clustering.numbers])
    prefix = f"{settings.clustercode}." if settings.clustercode else ""
    if previous is None:
        succession, highest = None, int(numbers.max(initial=0))
        ids = [f"{prefix}{number}" for number in numbers.tolist()]
    else:
        succession = follow(sites, previous, settings, clustering.end)
        numbers = previous.highest + np.cumsum(succession.parents < 0)
        highest = int(numbers.max(initial=previous.highest))
        ids = [
            f"{prefix}{number}" if parent < 0 else previous.ids[parent]
            for number, parent in zip(numbers, succession.parents, strict=True)
        ]
    is_active = sites.last + settings.clustexpiration * DAY > clustering.end
    return Findings(clustering, sites, ids, is_active, highest, previous, succession)
