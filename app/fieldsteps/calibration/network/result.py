"""What a network's run found: each bore's status, and the bores that need attention."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from typing import Any, NamedTuple

import pandas as pd

from fieldsteps.calibration.network.locations import Place
from fieldsteps.calibration.network.saved import SavedNetwork
from fieldsteps.calibration.network.status import AMPLE_YEARS, NAMES, RECENT, Rank
from fieldsteps.calibration.network.summary import CAUSE_COLUMNS, Outlook, Summary
from fieldsteps.errors import counted, listing

FAILED, OLD, UNRANKED = "failed", "no recent reading", "too few years"
NO_OUTLOOK = "no outlook"
#: From dry to wet, in a scale that the colour-blind can read.
COLOURS = dict(zip(NAMES, ["#b2182b", "#f4a582", "#f7f7e6", "#92c5de", "#2166ac"], strict=True))
COLOURS |= {UNRANKED: "#c9ced4", OLD: "#8b949e", FAILED: "#1c2530", NO_OUTLOOK: "#8b949e"}
#: What needs attention, most urgent first.
LOW, LEAVING, UNTRUSTED = CONCERNS = ("unusually low", "leaving its band", "not to be trusted")
_TEXTS = ["bore", "verdict", "unit", "status", "outlook", "attention", "reason", "notes"]


class Bore(NamedTuple):
    """A bore as it stands on the network's date."""

    name: str
    place: Place | None
    #: None if it has never been fitted.
    summary: Summary | None
    #: Why it failed in this run.
    reason: str
    is_recent: bool
    outlook: Outlook | None

    @property
    def rank(self) -> Rank | None:
        return self.summary.rank if self.summary and self.is_recent and not self.reason else None

    @property
    def verdict(self) -> str:
        return self.summary.verdict if self.summary and not self.reason else FAILED

    @property
    def status(self) -> str:
        if self.rank:
            return self.rank.status
        return FAILED if self.reason else UNRANKED if self.is_recent else OLD

    @property
    def prospect(self) -> str:
        return self.outlook.likeliest if self.outlook else NO_OUTLOOK

    @property
    def concerns(self) -> dict[str, str]:
        """A sentence for each of its ``CONCERNS``."""
        if self.reason or (summary := self.summary) is None:
            return {UNTRUSTED: f"It failed. {self.reason}"}
        found = {}
        if self.is_recent and summary.is_dry:
            found[LOW] = "It reads as dry."
        elif self.rank and self.rank.status == NAMES[0]:
            found[LOW] = f"Well below normal for {summary.day:%B}."
        if self.is_recent and summary.outside:
            found[LEAVING] = f"The water is {summary.outside} the model's 95% band."
        doubts = [summary.verdict_sentence] * (summary.verdict == "poor")
        doubts += ["Its newest reading jumps, and may be a slip."] * (
            self.is_recent and summary.is_jump
        )
        doubts += [f"It was last read on {summary.day}."] * (not self.is_recent)
        return found | ({UNTRUSTED: " ".join(doubts)} if doubts else {})

    def row(self) -> dict[str, Any]:
        summary, rank, ahead = self.summary, self.rank, self.outlook
        figures = summary.fitted.figures if summary else {}
        return {
            "bore": self.name,
            "verdict": self.verdict,
            "date": summary and str(summary.day),
            "level": summary and summary.level,
            "unit": summary and summary.unit + " deep" * summary.is_depth,
            "percentile": rank and round(rank.percentile, 1),
            "sgi": rank and round(rank.sgi, 2) + 0,
            "status": self.status,
            "years": rank and rank.years,
            "borrowed_years": rank and rank.borrowed_years,
            "outlook_date": ahead and str(ahead.day),
            "outlook": ahead and ahead.likeliest,
            **{
                f"outlook_{name}": ahead and getattr(ahead, name)
                for name in ["chance", "chance_low", "level", "lower", "upper"]
            },
            **{name: figures.get(name) for name in CAUSE_COLUMNS},
            "lon": self.place and round(self.place[0], 6),
            "lat": self.place and round(self.place[1], 6),
            "attention": "; ".join(self.concerns) or None,
            "reason": self.reason or None,
            "notes": " ".join(self.notes) or None,
        }

    @property
    def notes(self) -> list[str]:
        if self.reason or not self.summary:
            return []
        notes, rank = [], self.rank
        if rank and rank.years - rank.borrowed_years < AMPLE_YEARS:
            short = f"The record is short, so its normal range rests on {rank.years} other years"
            borrowed = f", and borrows {rank.borrowed_years} of them from the model"
            notes.append(f"{short}{borrowed * bool(rank.borrowed_years)}.")
        if rank and any(check.check == "Step" for check in self.summary.fitted.checks):
            notes.append(
                "The heads have a step, and the status compares readings from either side of it. "
                "If the bore was surveyed again, correct the earlier ones."
            )
        return [*notes, *self.summary.notes]


@dataclass(frozen=True)
class NetworkResult:
    network: SavedNetwork
    #: Every bore, with the reason why it failed or else nothing.
    reasons: Mapping[str, str]
    #: The bores that this run fitted.
    fitted: list[str]
    #: The rows of ``forecast.csv`` and ``scenarios.csv``, by bore.
    tables: Mapping[str, Mapping[str, pd.DataFrame]]
    rows: int

    @cached_property
    def day(self) -> date:
        """The day of the newest reading. Beyond its forcing, one bore's word is not enough."""
        every = [bore.summary for bore in self.network.bores.values()]
        second = sorted(x.day for x in every)[-2:][0]
        return max(second, *(min(x.day, x.forcing_end) for x in every))

    @cached_property
    def bores(self) -> list[Bore]:
        found = []
        for name, reason in self.reasons.items():
            summary = saved.summary if (saved := self.network.bores.get(name)) else None
            is_recent = summary is not None and self.day - summary.day <= RECENT
            ahead = summary.outlook if summary and not reason else None
            ahead = ahead if ahead and ahead.day > self.day else None
            found.append(
                Bore(name, self.network.places.get(name), summary, reason, is_recent, ahead)
            )
        return found

    @cached_property
    def attention(self) -> list[Bore]:
        """The bores with a concern: the most urgent kind first, and then the lowest."""

        def urgency(bore: Bore) -> tuple[int, float]:
            kind = CONCERNS.index(next(iter(bore.concerns)))
            return kind, bore.rank.percentile if bore.rank else -bool(bore.reason)

        return sorted((bore for bore in self.bores if bore.concerns), key=urgency)

    def table(self) -> pd.DataFrame:
        """``bores.csv``."""
        table = pd.DataFrame([bore.row() for bore in self.bores])
        kinds = dict.fromkeys(table, "float64") | dict.fromkeys(_TEXTS, "string")
        kinds |= dict.fromkeys(["years", "borrowed_years"], "Int64")
        return table.astype(kinds | dict.fromkeys(["date", "outlook_date"], "datetime64[s]"))

    def contributions(self) -> pd.DataFrame:
        """Each bore's rows of ``contributions.csv``, with the pumps' distances."""
        rows = [
            {"bore": name, **vars(cause)}
            for name, bore in self.network.bores.items()
            for cause in bore.summary.fitted.causes
        ]
        table = pd.DataFrame(rows)
        return table.astype(
            dict.fromkeys(table.columns.drop(["bore", "driver", "determined"]), float)
        )

    def drawdowns(self) -> pd.DataFrame:
        """The contributions of the pumps at known distances."""
        return self.contributions().dropna(subset=["distance", "mean_lower"])

    @property
    def counts(self) -> dict[str, int]:
        counts = {"rows": self.rows, "bores": len(self.bores), "fitted": len(self.fitted)}
        return counts | {"failed": sum(map(bool, self.reasons.values()))}

    @property
    def results(self) -> dict[str, Any]:
        verdicts = Counter(bore.verdict for bore in self.bores)
        words = [word for word in ["good", "fair", "poor", FAILED] if verdicts[word]]
        statuses = Counter(bore.status for bore in self.bores)
        return {
            "date": str(self.day),
            "verdict": ", ".join(f"{verdicts[word]:,} {word}" for word in words),
            **{name.replace(" ", "_"): statuses[name] for name in [*NAMES, OLD]},
            "need_attention": len(self.attention),
        }

    @property
    def headline(self) -> str:
        statuses = Counter(bore.status for bore in self.bores)
        words = {OLD: "not read lately", UNRANKED: "with too few years to rank"}
        tally = [
            f"{statuses[name]:,} {words.get(name, name)}"
            for name in [*NAMES, UNRANKED, OLD, FAILED]
            if statuses[name]
        ]
        count = len(self.attention)
        attention = (
            f"{count:,} need{'s' * (count == 1)} attention" if count else "None needs attention"
        )
        return f"{counted(len(self.bores), 'bore')} on {self.day}: {', '.join(tally)}. {attention}."

    @property
    def failures(self) -> list[str]:
        """A sentence for each reason why bores failed."""
        failed: dict[str, list[str]] = {}
        for name, reason in self.reasons.items():
            failed.setdefault(reason, []).append(repr(name))
        failed.pop("", None)
        found = [f"{listing(names, 4)} failed. {reason}" for reason, names in failed.items()]
        if len(found) > 5:
            found[5:] = ["bores.csv gives the other failed bores' reasons."]
        return found

    @property
    def warnings(self) -> list[str]:
        """The failures, and what holds for the whole network. Each bore has its own notes."""
        found = self.failures
        summaries = [bore.summary for bore in self.bores if bore.summary and not bore.reason]
        shared = Counter(note for summary in summaries for note in dict.fromkeys(summary.notes))
        found += [note for note, count in shared.items() if count == len(summaries)]
        if short := [
            repr(bore.name) for bore in self.bores if bore.rank and bore.rank.borrowed_years
        ]:
            found.append(
                f"Short records borrow their normal range from the model: {listing(short, 4)}."
            )
        if summaries and (end := min(x.forcing_end for x in summaries)) > self.day + RECENT:
            found.append(
                f"The forcing runs to {end}, but no bore was read after {self.day}. The status is "
                "that of the earlier day."
            )
        return found
