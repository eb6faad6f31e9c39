"""What a run found, with its headline and warnings."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from fieldsteps.avian.inputs.times import clock
from fieldsteps.avian.naming import Findings
from fieldsteps.errors import counted


@dataclass(frozen=True)
class AvianResult:
    findings: Findings
    rows: int

    @property
    def headline(self) -> str:
        return _headline(self.results, self.counts["clustered"], self.rows)

    @cached_property
    def counts(self) -> dict[str, int]:
        sites, clustering = self.findings.sites, self.findings.clustering
        clustered = int(sites.sizes.sum())
        return {
            "rows": self.rows,
            **sites.fixes.left_out,
            **clustering.counts,
            "clustered": clustered,
        }

    @cached_property
    def results(self) -> dict[str, Any]:
        return _results(self.findings)

    @property
    def warnings(self) -> list[str]:
        return self.findings.sites.fixes.warnings + self.findings.clustering.notes


def _results(findings: Findings) -> dict[str, Any]:
    clustering, fixes = findings.clustering, findings.sites.fixes
    results: dict[str, Any] = {
        "clusters": len(findings.ids),
        "active_clusters": int(findings.is_active.sum()),
        "birds": len(np.flatnonzero(np.bincount(fixes.tracks.codes + 1))),
        "start": clock(clustering.start) if len(fixes.times) else None,
        "end": clock(clustering.end) if len(fixes.times) else None,
        "distances_on": fixes.space.name,
    }
    if findings.succession is not None:
        for change in ["new", "grown", "unchanged", "closed"]:
            results[f"{change}_since_previous"] = int((findings.succession.changes == change).sum())
        results["ended_since_previous"] = findings.ended()
    return results


def _headline(results: dict[str, Any], clustered: int, rows: int) -> str:
    if not results["clusters"]:
        return f"No cluster was found among {counted(rows, 'fix', 'fixes')}."
    new = results.get("new_since_previous")
    return (
        f"{counted(results['clusters'], 'cluster')} with {clustered:,} of {rows:,} fixes; "
        f"{results['active_clusters']:,} active at {results['end'][:16]} UTC"
        + ("." if new is None else f", {new:,} new since the previous run.")
    )
