"""What a run found: the sites in the order of visits, the birds' status, and a headline."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from fieldsteps.avian.alarms.follow_up import continue_alarms, follow_up
from fieldsteps.avian.alarms.status import NEVER, bird_status
from fieldsteps.avian.daily.previous import Alarm
from fieldsteps.avian.inputs.field_notes import FieldNotes
from fieldsteps.avian.inputs.times import DAY, as_ticks, clock, now
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.avian.sites.checks import checked_sites, hit_rate, place_checks
from fieldsteps.avian.sites.meals import with_sites_and_meals
from fieldsteps.avian.sites.naming import CHANGES, SiteRegister
from fieldsteps.avian.sites.ranking import rank_sites, tiers_of, with_kinds, with_reasons
from fieldsteps.avian.sites.stops import number_stops
from fieldsteps.errors import counted, listing

#: The alarm of a bird that was last heard this long before the others no longer heads the list.
_RECENT_DAYS = 30
#: A recovered tag may travel with the team for so long.
_DAYS_TO_COME_HOME = 7


@dataclass(frozen=True)
class AvianResult:
    register: SiteRegister
    settings: AvianSettings
    #: The number of rows in the input.
    rows: int
    notes: FieldNotes

    @property
    def moment(self) -> int:
        """When sites and birds are judged."""
        return self.register.moment

    @cached_property
    def ranked(self) -> pd.DataFrame:
        """A row for each site, with its rank."""
        return rank_sites(
            self._sites, self._hourly, self.birds, self._visits, self.moment, self.settings
        )

    @cached_property
    def sites(self) -> pd.DataFrame:
        """The same with reasons and stops. Only the artifacts need these."""
        stops = number_stops(self.ranked, self.notes.patrol_area, self.settings)
        return with_reasons(self.ranked, self.settings.guild).assign(stop=stops)

    @cached_property
    def birds(self) -> pd.DataFrame:
        """A row for each bird, by its code. Times are microseconds."""
        settings = self.settings
        birds = follow_up(self._status, self.alarms, self._checks, self.notes.known, settings)
        birds = with_sites_and_meals(birds, self._sites, self._hourly, settings.guild, settings.d)
        last = birds["last_time"]
        return birds.assign(
            days_since_last_fix=((self.moment - last) / DAY).round(2).where(birds["lon"].notna()),
            # A long stay that is no alarm may still be a death, so the team is told of it.
            is_doubtful=birds["status"].isin(["unknown", "at_known_site"])
            & (birds["raised"] != NEVER),
            is_recent=last >= last.max() - _RECENT_DAYS * DAY,
        )

    @cached_property
    def alarms(self) -> dict[str, Alarm]:
        """The alarms for the next run to know of."""
        previous, is_repeat = self.register.record.previous, self.register.is_repeat
        return continue_alarms(self._status, previous, self.moment, is_repeat)

    @cached_property
    def _status(self) -> pd.DataFrame:
        fixes, is_doubted = self.register.sites.fixes, self.register.record.is_doubted
        fixes = fixes.take(~is_doubted) if is_doubted.any() else fixes
        return bird_status(fixes, self.moment, self.settings)

    @cached_property
    def _sites(self) -> pd.DataFrame:
        return with_kinds(self.register.table(), self.notes.known, self.settings)

    @property
    def _hourly(self) -> pd.DataFrame:
        return self.register.measures.hourly

    @cached_property
    def _checks(self) -> pd.DataFrame:
        checks = self.notes.checks[~self._is_ahead]
        birds = checks["bird"].map(lambda name: self.present_names.get(name, name))
        return place_checks(checks.assign(bird=birds), self._sites)

    @cached_property
    def present_names(self) -> dict[str, str]:
        """The name that each renamed bird has now, unless another bird has taken its former one."""
        former, taken = self.register.record.former_names, {*self._status["bird"]}
        return {old: new for old, (new, _) in former.items() if old not in taken}

    @cached_property
    def _is_ahead(self) -> pd.Series:
        """Which visits are yet to come. Fixes arrive late, so one may follow the last by a day."""
        return self.notes.checks["start"] > min(self.moment + DAY, now())

    @cached_property
    def _visits(self) -> pd.DataFrame:
        return checked_sites(self._checks, self._sites, self.settings.d)

    @cached_property
    def newest_fix(self) -> int | None:
        last = self.birds["last_time"][self.birds["lon"].notna()]
        return int(last.max()) if len(last) else None

    @property
    def stall(self) -> str | None:
        """What a continued run says first if no newer fix has come, as when the feed has died."""
        record, newest = self.register.record, self.newest_fix
        if record.previous is None or newest is None or record.end > record.previous.end:
            return None
        # Newer fixes may have come, and been left out as the settings ask.
        end = self.settings.clusterend
        if record.fixes.left_out.get("after_as_of") or (end and as_ticks(end) <= record.end):
            return None
        return f"No newer fix since the previous run: the last is from {clock(newest)[:16]} UTC."

    @property
    def headline(self) -> str:
        results, clustered = self.results, self.counts["clustered"]
        if not results["clusters"]:
            sites = f"No cluster was found among {counted(self.rows, 'fix', 'fixes')}."
        else:
            new = results.get("new_since_previous")
            sites = (
                f"{counted(results['clusters'], 'cluster')} with {clustered:,} of {self.rows:,} "
                f"fixes; {results['active_clusters']:,} active at {results['as_of'][:16]} UTC"
                + ("." if new is None else f", {new:,} new since the previous run.")
            )
        alarms = [
            f"{counted(count, 'bird is', 'birds are')} {status}."
            for status in ["motionless", "silent"]
            if (count := results[f"{status}_birds"])
        ]
        return " ".join(filter(None, [self.stall, sites, *alarms]))

    @cached_property
    def counts(self) -> dict[str, int]:
        sites, clustering = self.register.sites, self.register.clustering
        counts = {"rows": self.rows, **sites.fixes.left_out, **clustering.counts}
        return counts | {"clustered": int((sites.cluster_of[sites.fixes.rows >= 0] >= 0).sum())}

    @cached_property
    def results(self) -> dict[str, Any]:
        register, newest, sites = self.register, self.newest_fix, self.ranked
        times = {"start": register.clustering.start, "end": register.clustering.end}
        times |= {"as_of": self.moment, "newest_fix": newest or 0}
        results: dict[str, Any] = {
            "clusters": len(sites),
            "active_clusters": int((sites["status"] == "active").sum()),
            "birds": len(self.birds),
            "motionless_birds": int((self.birds["status"] == "motionless").sum()),
            "silent_birds": int((self.birds["status"] == "silent").sum()),
            **{name: None if newest is None else clock(ticks) for name, ticks in times.items()},
            "distances_on": register.sites.fixes.space.name,
        }
        if "change" in sites:
            for change in CHANGES:
                results[f"{change}_since_previous"] = int((sites["change"] == change).sum())
            results["ended_since_previous"] = register.news.ended
        if findings := hit_rate(self._visits, self._hourly, tiers_of(self._sites), self.settings):
            results["findings"] = findings
        return results

    @property
    def warnings(self) -> list[str]:
        warnings = self.register.sites.fixes.warnings + self.register.clustering.warnings
        birds = self.birds[(self.birds["status"] != "retired") & self.birds["lon"].notna()]
        if len(birds) > 1 and self.settings.as_of is None and self.settings.clusterend is None:
            last, names = birds["last_time"].to_numpy(), birds["bird"].to_numpy()
            second, first = np.argsort(last)[-2:]
            if last[first] - last[second] > self.settings.clustexpiration * DAY:
                warnings.append(
                    f"Only {names[first]} has fixes after {clock(last[second])[:10]}, "
                    "so the other birds' sites count as closed. If its clock is wrong, set as_of."
                )
        if len(dates := self.notes.checks["label"][self._is_ahead].unique()):
            warnings.append(
                f"Visits dated {listing(dates, 5)} were ignored, since they are in the future or "
                "over a day after the last fix. Correct the dates, or set as_of to now."
            )
        is_out = (self.birds["status"] == "retired") & (self._status["status"] == "moving")
        is_out &= self.birds["last_time"] > self.birds["since"] + _DAYS_TO_COME_HOME * DAY
        if is_out.any():
            warnings.append(
                f"A retired bird raises no alarm, but is still moving: "
                f"{listing(self.birds['bird'][is_out].tolist(), 5)}. If its tag is in use again, "
                "add a row with the finding released to field_log."
            )
        return warnings + self._unknown_names()

    def _unknown_names(self) -> list[str]:
        checks = self._checks
        unknown = {
            "site": checks["site"][checks["lon"].isna()].dropna(),
            "bird": checks["bird"][~checks["bird"].isin(self.birds["bird"])].dropna(),
        }
        return [
            f"Setting field_log names the {what} {listing(map(repr, names.unique()))}, which this "
            "run does not have. Check the spelling."
            for what, names in unknown.items()
            if len(names)
        ]
