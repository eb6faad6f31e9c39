"""Which columns of a table of gauges are scores, and what each measures."""

import re
from collections.abc import Hashable, Sequence
from fnmatch import fnmatchcase
from typing import NamedTuple

import pandas as pd

from fieldsteps.divides.inputs.modules import PARAMETER_NAMES
from fieldsteps.divides.inputs.names import plain_name, which_outcome
from fieldsteps.files.names import load_names, name_key
from fieldsteps.files.source import Source

NAMES = load_names(__file__)
EFFICIENCIES: list[str] = NAMES["scores"]["efficiencies"]
ERRORS: list[str] = NAMES["scores"]["errors"]
_VAGUE: list[str] = NAMES["scores"]["vague"]
#: The words for a period, with 0 for the fairest test.
PERIODS = {word: rank for rank, some in enumerate(NAMES["periods"].values()) for word in some}
_VAGUE_NAMES = {*map(name_key, NAMES["scores"]["vague_names"])}
_WHOLE_NAMES = {*ERRORS, *_VAGUE, *_VAGUE_NAMES, *map(name_key, NAMES["scores"]["others"])}
#: A name with one of these words is a score's. A parameter may be called ``precip_bias``.
_SCORE_WORDS = {*EFFICIENCIES, *ERRORS, *_VAGUE} - {"bias", "error", "loss", "cost", "sse"}
_USUAL_PARAMETER = re.compile("|".join([*NAMES["usual_parameters"], *PARAMETER_NAMES]), re.I)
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
        measure = next((word for word in [*EFFICIENCIES, *ERRORS, "score"] if word in said), "")
        period = next((PERIODS[word] for word in said if word in PERIODS), _UNSTATED_PERIOD)
        spent = "|".join([measure, *PERIODS] if measure else PERIODS)
        model = re.sub(rf"(?i)(?:^|[\W_]+)(?:{spent})(?=$|[\W_])", "", _respelt(name))
        return cls(measure, period, model.strip("_-. ()"))


class Columns(NamedTuple):
    """The parts that a table's columns play."""

    #: What formulations are compared by, and what calibrations are screened by.
    compared: list[Hashable]
    screening: list[Hashable]
    measure: str
    #: The parameters or signatures.
    rest: list[Hashable]


def find_scores(
    table: Source, cells: pd.DataFrame, chosen: str | None, kind: str | None, is_wide: bool
) -> Columns:
    """Sort the columns of ``cells``. A wide table may have a column for each model."""
    numbers: list[Hashable] = [name for name in cells if cells[name].dtype == float]
    screening = _usual_scores(numbers)
    declared = table.layout.get("score")
    compared = chosen_scores(numbers, chosen) if chosen else screening
    if not chosen and (declared or table.layout.is_declined("score")):
        compared = list(declared.columns) if declared else []
        screening = screening if declared else []
    # No efficiency is over 1, so such an Ns is a number of reservoirs.
    is_count = {name: _whole(name) == "ns" and cells[name].max() > 1 for name in numbers}
    rest: list[Hashable] = [
        name
        for name in cells
        if name not in compared and (is_count.get(name) or not is_score(name))
    ]
    if is_wide and not (compared or screening or table.layout.is_declined("score")):
        models = [name for name in rest if name in numbers and _is_models_score(name, cells[name])]
        if len(models) > 1:
            compared, rest = models, [name for name in rest if name not in models]
    in_file_name = ScoreName.of(table.stem).measure
    measure = (ScoreName.of(compared[0]).measure or in_file_name) if compared else ""
    if kind is not None and compared:
        fitting = ERRORS if kind == "error" else EFFICIENCIES
        measure = measure if measure in fitting else "error" if kind == "error" else "score"
        screening = [name for name in screening if name not in compared]
    if compared and measure not in ERRORS:
        screening = compared
    return Columns(compared, screening, measure, rest)


def is_unclear(name: Hashable) -> bool:
    """Whether a score's name leaves open which way is better, as ``best_score`` does."""
    said = set(words(name))
    is_measure = bool(said & {*EFFICIENCIES, *ERRORS}) and "loss" not in said
    is_vague = bool(said & {*_VAGUE}) or _whole(name) in _VAGUE_NAMES
    return is_score(name) and is_vague and not is_measure


def _is_models_score(name: Hashable, values: pd.Series) -> bool:
    """No efficiency is over 1, so such an ``hbv_fc`` is not one."""
    return names_a_model(name) and not is_signature(name) and values.max() <= 1


def is_signature(name: Hashable) -> bool:
    return which_outcome(name) == "a flow signature" and not is_parameter(name)


def is_parameter(name: Hashable) -> bool:
    return name_key(name) in NAMES["parameters"]


def is_known(name: Hashable, in_calibration: bool) -> bool:
    """Whether a name shows that its column is no score."""
    is_usual = in_calibration and bool(_USUAL_PARAMETER.fullmatch(plain_name(name)))
    return is_usual or is_parameter(name) or is_signature(name)


def words(name: Hashable) -> list[str]:
    return re.findall(r"[^\W_]+", _respelt(name).casefold())


def _respelt(name: Hashable) -> str:
    """The name with its score as a word of its own: ``KGEval`` and ``kling_gupta_val`` agree."""
    text = re.sub(r"(?<![A-Z])(KGE|N?NSE)(?![A-Z\d])", r"_\1_", str(name))
    for measure, spellings in NAMES["scores"]["spellings"].items():
        text = re.sub(f"(?i){spellings}", f"_{measure}_", text)
    return re.sub("_+", "_", text)


def is_score(name: Hashable) -> bool:
    return _whole(name) in _WHOLE_NAMES or any(word in _SCORE_WORDS for word in words(name))


def _whole(name: Hashable) -> str:
    return "".join(word for word in words(name) if word not in PERIODS)


def chosen_scores(columns: Sequence[Hashable], chosen: str) -> list[Hashable]:
    """The columns that ``score_column`` names: by name or pattern, or else by their measure."""
    patterns = [pattern.strip().casefold() for pattern in chosen.split(",")]
    named = [
        name
        for name in columns
        if any(name_key(name) == name_key(p) for p in patterns if "*" not in p)
        or any(fnmatchcase(str(name).casefold(), p) for p in patterns)
    ]
    return named or _usual_scores(columns, patterns)


def _usual_scores(
    columns: Sequence[Hashable], measures: Sequence[str] = EFFICIENCIES
) -> list[Hashable]:
    """The columns of the first of these measures, in the fairest period: one, or one a model."""
    names = {
        name: said
        for name in columns
        if (said := ScoreName.of(name)).measure in measures
        and not set(words(name)) & set(NAMES["scores"]["variants"])
    }
    # Beside kge_cal, a kge_regional is of some other run, whatever its period.
    plain = {said.measure for said in names.values() if not said.model}
    names = {
        name: said
        for name, said in names.items()
        if not said.model or said.measure not in plain or names_a_model(said.model)
    }
    preference = {name: (measures.index(said.measure), said.period) for name, said in names.items()}
    best = [name for name in names if preference[name] == min(preference.values())]
    return [name for name in best if not names[name].model][:1] or best


def names_a_model(name: Hashable) -> bool:
    said = {form for word in words(name) for form in (word, word.rstrip("0123456789"))}
    return which_outcome(name) is not None or bool(said & set(NAMES["models"]))
