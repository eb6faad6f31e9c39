"""Which columns of a table of gauges are scores, and what each measures."""

import re
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import numpy as np

from fieldsteps.divides.inputs.gauges.crosswalk import NAMES
from fieldsteps.divides.inputs.names import which_outcome
from fieldsteps.files.names import name_key
from fieldsteps.files.numbers import is_numbers
from fieldsteps.files.source import Source

EFFICIENCIES: list[str] = NAMES["scores"]["efficiencies"]
ERRORS: list[str] = NAMES["scores"]["errors"]
#: The words for a period, with 0 for the fairest test.
PERIODS = {word: rank for rank, some in enumerate(NAMES["periods"].values()) for word in some}
_WHOLE_NAMES = {*ERRORS, *map(name_key, NAMES["scores"]["others"])}
_UNSTATED_PERIOD = 1


class ScoreName(NamedTuple):
    """What a name such as ``kge_valid_hbv`` says."""

    #: Such as ``kge``; empty if the name has none.
    measure: str
    period: int
    #: What is left of the name.
    model: str

    @classmethod
    def of(cls, name: Hashable) -> "ScoreName":
        said = words(name)
        measure = next((word for word in EFFICIENCIES + ERRORS if word in said), "")
        period = next((PERIODS[word] for word in said if word in PERIODS), _UNSTATED_PERIOD)
        spent = "|".join([measure, *PERIODS] if measure else PERIODS)
        model = re.sub(rf"(?i)(?:^|[\W_]+)(?:{spent})(?=$|[\W_])", "", str(name))
        return cls(measure, period, model.strip("_-. ()"))


def words(name: Hashable) -> list[str]:
    return re.findall(r"[^\W_]+", str(name).casefold())


def is_score(name: Hashable) -> bool:
    said = [word for word in words(name) if word not in PERIODS]
    return "".join(said) in _WHOLE_NAMES or any(word in EFFICIENCIES for word in said)


def chosen_scores(columns: Sequence[Hashable], chosen: str) -> list[Hashable]:
    """The columns that ``score_column`` names: by name or pattern, or else by their measure."""
    patterns = [pattern.strip().casefold() for pattern in chosen.split(",")]
    named = [
        name
        for name in columns
        if any(name_key(name) == name_key(p) for p in patterns if "*" not in p)
        or any(fnmatchcase(str(name).casefold(), p) for p in patterns)
    ]
    return named or usual_scores(columns, patterns)


def usual_scores(
    columns: Sequence[Hashable], measures: Sequence[str] = EFFICIENCIES
) -> list[Hashable]:
    """The columns of the first of these measures, in the fairest period: one, or one a model."""
    names = {
        name: said
        for name in columns
        if (said := ScoreName.of(name)).measure in measures
        and not set(words(name)) & set(NAMES["scores"]["variants"])
    }
    merits = {name: (measures.index(said.measure), said.period) for name, said in names.items()}
    best = [name for name in names if merits[name] == min(merits.values())]
    return [name for name in best if not names[name].model][:1] or best


def could_score_models(table: Source, columns: Sequence[Hashable]) -> bool:
    """Whether these are several columns of numbers that are never above 1, as scores are."""
    return len(columns) > 1 and all(
        which_outcome(name) != "a flow signature"
        and is_numbers(table.column(name))
        and np.nanmax(table.numbers(name), initial=0) <= 1
        for name in columns
    )


def names_models(table: Source, columns: Sequence[Hashable]) -> bool:
    """Whether a column is named after a model, or the file after a score."""
    said = {word.rstrip("0123456789") for name in columns for word in words(name)}
    said |= {word for name in columns for word in words(name)}
    return (
        any(map(which_outcome, columns))
        or bool(said & set(NAMES["models"]))
        or bool(ScoreName.of(table.stem).measure)
    )
