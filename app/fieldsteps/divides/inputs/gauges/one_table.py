"""One table of gauges: which of its columns are scores, parameters and signatures."""

from collections.abc import Hashable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.arrays import Flags, Floats
from fieldsteps.divides.engine.encodings import class_key
from fieldsteps.divides.inputs.attributes import outlying_codes
from fieldsteps.divides.inputs.catchments import emptied
from fieldsteps.divides.inputs.gauges import scores
from fieldsteps.divides.inputs.gauges.scores import NAMES
from fieldsteps.divides.inputs.ids import as_text
from fieldsteps.divides.inputs.names import BOOKKEEPING, COORDINATE, USUAL, why_not_an_attribute
from fieldsteps.divides.inputs.roles import declaring, side_column
from fieldsteps.divides.inputs.summaries import rows_left_out
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import has_values, mostly_match, sample
from fieldsteps.files.formats import NONE
from fieldsteps.files.layout import OWN_FORMAT, SETTING, USUAL_NAME, Choice
from fieldsteps.files.missing import MAYBE_NO_DATA, NO_DATA
from fieldsteps.files.names import COORDINATES, name_key
from fieldsteps.files.numbers import holds_numbers
from fieldsteps.files.source import Source

#: The roles that say whose a row is, those of a long table, and those that place a gauge.
_KEYS = ("gauge", "formulation", "period", "run")
_LONG, _PLACING = ("parameter", "value"), ("outlet", "drainage_area")
#: Text with more kinds than this is no class.
_MOST_CLASSES = 40
#: Scores that stand for a failure: codes for no data, and optimisers' penalties.
_FAILURES = (*NO_DATA, *MAYBE_NO_DATA, *(float(f"1e{power}") for power in range(6, 30)))
_DESCRIBING = set(
    map(name_key, USUAL.column_names("gauge", "divide", "area") + NAMES["describing"])
)
_KINDS = "score_kind to efficiency (like KGE), 1-efficiency (like 1 − KGE) or error (like RMSE)"
_COORDINATES = {name_key(name) for names in COORDINATES.values() for name in names}


class GaugeTable(NamedTuple):
    """Each frame has the columns ``gauge``, ``formulation`` and ``run`` first."""

    source: Source
    ids: pa.Array
    scores: pd.DataFrame
    measure: str
    efficiencies: pd.DataFrame
    parameters: pd.DataFrame
    signatures: pd.DataFrame
    #: The columns that ``score_column`` may name. A long table has its parameters among them.
    columns: list[Hashable]
    #: What the run asks if no table has a score: empty unless a column here could be one.
    question: str


def read_gauge_table(source: Source, settings: DivideSettings, has_parameters: bool) -> GaugeTable:
    """Read a table that has its layout. ``has_parameters`` if it was given as ``parameters``."""
    layout = source.layout
    if declines_scores(settings):
        choices = [choice for choice in layout.choices if choice.role != "score"]
        layout = layout.having([*choices, Choice("score", (), SETTING)])
        source, settings = (
            source.laid_out(layout),
            settings.model_copy(update={"score_column": None}),
        )
    if not (layout.get("parameter") and layout.get("value")):
        source = source.laid_out(layout.having(c for c in layout.choices if c.role not in _LONG))
        return _read_wide(source, settings, has_parameters)
    table = _read_wide(_widened(source, settings.score_column), settings, has_parameters, True)
    choices = [c for c in table.source.layout.choices if {*c.columns} <= {*layout.header}]
    choices += layout.every(*_LONG)
    source = source.laid_out(layout.having(choices)).noting(*table.source.warnings)
    return table._replace(source=source, question=table.question or _about_extra_columns(source))


def declines_scores(settings: DivideSettings) -> bool:
    return name_key(settings.score_column or "") == NONE


def _about_extra_columns(source: Source) -> str:
    """The numbers beside a long table's parameter and value may be its score."""
    unknown = [
        name
        for name in source.layout.left_over
        if _can_be_estimated(source, name, False) and _is_amounts(source.column(name))
    ]
    return "" if source.layout.is_declined("score") else _about_unknown(source, unknown, True)


def _widened(source: Source, score_column: str | None) -> Source:
    """A table with a row for each parameter of a calibration, as one with a column for each."""
    layout, (name, value) = source.layout, map(source.layout.column, _LONG)
    source = emptied(
        source, rows_left_out(source, as_text(source.column(side_column(source, "gauge"))))
    )
    scored = [c for c in source.table if scores.is_score(c) or name_key(c) in NAMES["failures"]]
    declared = [column for choice in layout.every("score") for column in choice.columns]
    if score_column:
        declared += scores.chosen_scores(layout.left_over, score_column)
    keys = [c.columns[0] for c in layout.every(*_KEYS)]
    keys = list(dict.fromkeys([*keys, *scored, *declared]))
    long = pd.DataFrame({c: as_text(source.column(c)).to_pylist() for c in [*keys, name]})
    # Codes stay, since one in a row of scores marks a failure.
    is_numbers = _is_amounts(source.column(value))
    values = source.numbers(value) if is_numbers else _cells(source, value, False)
    long = long.assign(**{"": values}).dropna(subset=[name, ""])
    long = long.drop_duplicates()
    for row in long.index[long.duplicated([*keys, name])][:1]:
        advice = declaring(source, 'run = "COLUMN"')
        raise InputError(
            f"{source.place(value, row)} is a second value of {long[name][row]} for its gauge. "
            f"Keep one or, if a column tells the calibrations apart, {advice}."
        )
    wide = long.pivot(index=keys, columns=name, values="")[long[name].unique()].reset_index()
    choices = [choice for choice in layout.choices if choice.role not in _LONG]
    wide_layout = replace(layout.having(choices), marks=())
    return replace(source, frame=wide.rename_axis(columns=None), files=(), layouts=(wide_layout,))


def _read_wide(
    source: Source, settings: DivideSettings, has_parameters: bool, was_long: bool = False
) -> GaugeTable:
    score_column, is_of_parameters = settings.score_column, has_parameters or was_long
    layout, gauge = source.layout, side_column(source, "gauge")
    formulation, period = layout.column("formulation"), layout.column("period")
    source = emptied(source, rows_left_out(source, as_text(source.column(gauge))))
    ids = as_text(source.column(gauge))
    keys = pd.DataFrame({"gauge": np.arange(len(source)), "formulation": "", "run": ""})
    if (run := layout.column("run")) is not None:
        keys["run"] = as_text(source.column(run)).fill_null("").to_pylist()
    if formulation is not None:
        keys["formulation"] = _formulations(source, formulation, ids)

    declared = {c.role: list(c.columns) for c in layout.choices if c.is_users}
    listed = declared.get("parameters", []) + declared.get("signatures", [])
    choices = layout.every(*_KEYS, *_PLACING)
    others = [name for name in source.table if all(name not in c.columns for c in choices)]
    is_wide = formulation is None and not is_of_parameters
    named = {*listed, *declared.get("score", [])}
    usable = [name for name in others if name in named or _can_be_estimated(source, name, is_wide)]
    cells, errors = _read_cells(source, usable, declared.get("score", []))
    found = scores.find_scores(
        source, cells.drop(columns=listed), score_column, settings.score_kind, is_wide
    )
    compared, screening, measure, rest = found
    if formulation is not None and len(compared) > 1:
        raise InputError(
            f"Columns {listing(map(repr, compared))} of {source.name} could each be the score. "
            "Set score_column to one of them."
        )
    unsaid = [*filter(scores.is_unclear, compared)]
    if len(compared) == 1 and not (measure or scores.is_score(compared[0])):
        unsaid = [name for name in compared if not scores.names_a_model(name)]
    if unsaid and settings.score_kind is None:
        raise InputError(
            f"The name of column {unsaid[0]!r} of {source.name} does not say which way is better. "
            f"Set score_column to {unsaid[0]}, and {_KINDS}."
        )
    for name in filter(scores.is_unclear, compared if measure == "error" else []):
        if cells[name].median() < 0:
            raise InputError(
                f"Column {name!r} of {source.name} is mostly negative, but an error is 0 at best. "
                "If it is minus a KGE or NSE, change its sign and set score_kind to efficiency."
            )
    # One score for each gauge is that of a calibration, whose parameters the other columns are.
    is_calibration = not is_wide or len(compared) == 1 or "parameters" in declared
    is_calibration |= not compared and any(map(scores.is_parameter, rest))
    question = ""
    # Measured signatures need no score.
    if not (layout.is_declined("score") or (rest and all(map(scores.is_signature, rest)))):
        numbers = [name for name in cells.drop(columns=listed) if cells[name].dtype == float]
        unknown = [name for name in numbers if not scores.is_known(name, is_calibration)]
        if other_scores := [*filter(scores.is_score, numbers)]:
            question = _about_score(source, other_scores[0])
        elif not has_parameters and (is_calibration or not listed):
            question = _about_unknown(source, unknown, is_calibration)

    rows = keys.index
    choices = [c if c.is_users else replace(c, how=USUAL_NAME) for c in choices]
    choices += [c for c in layout.choices if c.role == "score" and not c.columns]
    if period is not None:
        rows, varying, used = _fairest_period(source, period, keys.assign(gauge=ids), cells[rest])
        rest = [name for name in rest if formulation is None or name not in varying]
        choices = [replace(c, shown=used) if c.role == "period" else c for c in choices]
    read = {"score": compared, "parameters": [], "signatures": []}
    if "parameters" in declared or "signatures" in declared:
        read |= {role: declared.get(role, []) for role in ["parameters", "signatures"]}
    else:
        for name in rest:
            is_parameter = is_calibration and (is_of_parameters or not _is_signature(name, is_wide))
            read["parameters" if is_parameter else "signatures"].append(name)
        if len(compared) > 1 and not score_column and "score" not in declared:
            _require_signatures(source, compared, rest)
    if not any(read.values()) and not score_column and not question:
        raise InputError(
            f"There are no scores, parameters or signatures to use: {source.outline}. To compare "
            "formulations by another score than KGE or NSE, set score_column."
        )
    needed = {*screening, *(name for names in read.values() for name in names)}
    for name in (name for name in errors if name in needed):
        raise errors[name]
    for role, names in read.items():
        how = OWN_FORMAT if role in declared else USUAL_NAME
        how = SETTING if role == "score" and score_column else how
        choices += [Choice(role, tuple(names), how)] if names else []
    source = source.laid_out(layout.having(choices, (n for n in others if n not in needed)))
    for name in {*compared, *screening}:
        is_turned = settings.score_kind == "1-efficiency" and name in compared
        cells[name] = _scores(source, name, is_turned)
    if (is_failed := _is_failed(source)).any():
        cells.loc[is_failed, [*{*compared, *screening}]] = -np.inf
        if not compared:
            cells.loc[is_failed, read["parameters"]] = np.nan
            runs = counted(int(is_failed.sum()), "failed calibration")
            source = source.noting(f"Left out {runs} of {source.name}.")
    if compared and read["parameters"] and run is None and period is None:
        # Each scored row is a run. Its label settles a tie, so it must not depend on their order.
        labels = pd.util.hash_pandas_object(cells[compared + read["parameters"]], index=False)
        keys["run"] = labels.astype(str).where(cells[compared[0]].notna(), "")
    parameters, signatures = (
        pd.concat([keys, cells[read[role]].rename(columns=str)], axis=1)
        for role in ["parameters", "signatures"]
    )
    if formulation is None:
        parameters, signatures = parameters.loc[rows], signatures.loc[rows]
    keys, cells = keys.loc[rows], cells.loc[rows]
    return GaugeTable(
        source,
        ids,
        _score_rows(keys, cells[compared]),
        measure,
        _efficiency_rows(source, keys, cells[screening], measure),
        parameters,
        signatures.assign(formulation=""),
        list(source.table),
        question,
    )


def _about_score(source: Source, name: Hashable) -> str:
    what = f"is a score, but not a plain KGE or NSE. To judge by it, set score_column to {name}"
    if scores.is_unclear(name):
        what = (
            "looks like a score, but its name does not say which way is better. Set score_column "
            f"to {name}, and {_KINDS}"
        )
    return f"Column {name!r} of {source.name} {what}. To use no score, set score_column to none."


def _about_unknown(source: Source, names: list[Hashable], is_calibration: bool) -> str:
    """The question about columns that could be anything, if there are any."""
    if not names:
        return ""
    otherwise = (
        "If the columns are each a model's score, list them in score_column. If they are "
        "signatures, set score_column to none. If they are parameters without a score, give the "
        "table as parameters in place of gauges."
    )
    if is_calibration:
        otherwise = "If there is no score, set score_column to none. Every calibration then lends."
    return (
        f"No column of {source.name} is named as a score, and it is not known what these hold: "
        f"{listing(map(repr, names))}. If one is the calibrations' score, set score_column to it, "
        f"and {_KINDS}. {otherwise}"
    )


def _require_signatures(source: Source, compared: list[Hashable], rest: list[Hashable]) -> None:
    """Several scores make the rest signatures, which nothing screens. They may be one model's."""
    if unknown := [name for name in rest if not scores.is_signature(name)]:
        raise InputError(
            f"Columns {listing(compared)} of {source.name} could each be the score of "
            f"{listing(unknown)}. Set score_column to the one that is. If the table has a score "
            "for each of several models, list them all in score_column. Any other columns are "
            "then signatures."
        )


def _is_failed(source: Source) -> Flags:
    """Which rows say, in a column such as ``status``, that their calibration failed."""
    is_failed = np.zeros(len(source), bool)
    for column, words in NAMES["failures"].items():
        for name in source.named(column):
            said = as_text(source.column(name)).to_pylist()
            is_failed |= np.isin([name_key(each) for each in said], words)
    return is_failed


def _is_signature(name: Hashable, is_wide: bool) -> bool:
    is_either = bool({*scores.words(name)} & {*NAMES["parameter_words"]})
    return scores.is_signature(name) and (is_wide or not is_either)


def _scores(source: Source, name: Hashable, is_turned: bool) -> Floats:
    """A column of scores, with −∞ for a calibration that failed."""
    values = source.numbers(name)
    is_failed = (abs(values) >= 1e30) | np.isin(values, _FAILURES)
    if scores.ScoreName.of(name).measure in {*scores.ERRORS} - {*NAMES["scores"]["signed"]}:
        is_failed |= values < 0
    return np.where(is_failed, -np.inf, 1 - values if is_turned else values)


def _formulations(source: Source, name: Hashable, ids: pa.Array) -> pd.Series:
    """Each row's modules, parted by spaces."""
    modules = pd.Series(as_text(source.column(name)).to_pylist(), dtype=object)
    if (is_blank := modules.isna() & np.asarray(ids.is_valid())).any():
        advice = declaring(source, 'formulation = "none"')
        raise InputError(
            f"{source.place(name, int(is_blank.argmax()))} is empty. Name the formulation, or "
            f"remove the row. If the column is something else, {advice}."
        )
    return as_first_spelt(modules.fillna("").str.replace(r"[\s,;+]+", " ", regex=True))


def as_first_spelt(modules: pd.Series) -> pd.Series:
    """Formulations that differ only in case, punctuation or order are one."""
    keys = modules.map(lambda text: " ".join(sorted(map(class_key, text.split()))))
    return modules.groupby(keys).transform("first")


def _read_cells(
    source: Source, names: list[Hashable], numbers: list[Hashable]
) -> tuple[pd.DataFrame, dict[Hashable, InputError]]:
    """The columns, and the error of each that cannot be read, for if it turns out to be needed."""
    cells: dict[Hashable, pd.Series | float] = {}
    errors = {}
    for name in names:
        try:
            cells[name] = _cells(source, name, name in numbers)
        except InputError as error:
            cells[name], errors[name] = np.nan, error
    return pd.DataFrame(cells, index=pd.RangeIndex(len(source))), errors


def _describes_the_gauge(source: Source, name: Hashable, is_wide: bool) -> bool:
    key = name_key(name)
    if key == "x":  # without a y, it is a parameter, as in Muskingum routing
        return bool(source.named("y"))
    if not key or key.rstrip("0123456789") in _DESCRIBING or key in _COORDINATES:
        return True
    # Large-sample tables mix in bookkeeping. A model may give a parameter any name, such as split.
    is_bookkeeping = is_wide and why_not_an_attribute(name) in {BOOKKEEPING, COORDINATE}
    said = scores.words(name)
    is_record = said[-1] in NAMES["describing_endings"] or {*said} & {*NAMES["describing_words"]}
    return is_bookkeeping or bool(is_record)


def _can_be_estimated(source: Source, name: Hashable, is_wide: bool) -> bool:
    """Whether a column holds amounts or classes, and does not merely describe the gauge."""
    column = source.column(name)
    if _describes_the_gauge(source, name, is_wide):
        return False
    if column.dtype.kind in "Mm" or not has_values(column):
        return False
    if _is_amounts(column):
        return True
    if mostly_match(sample(column), r"\d{4}-\d\d-\d\d.*"):
        return False
    distinct = len(as_text(column).drop_null().unique())
    return distinct <= min(_MOST_CLASSES, max(2, len(column) // 2))


def _is_amounts(column: pd.Series) -> bool:
    return not isinstance(column.dtype, pd.CategoricalDtype) and holds_numbers(column)


def _cells(source: Source, name: Hashable, is_number: bool) -> pd.Series:
    if _is_amounts(column := source.column(name)) or is_number:
        values = source.numbers(name)
        values = np.where(np.isfinite(values) & ~np.isin(values, NO_DATA), values, np.nan)
        # 999.9 may be a parameter at its bound.
        return pd.Series(values).mask(outlying_codes(values) & (values // 1 != 999))
    cells = pd.Series(as_text(column).to_pylist(), dtype=object)
    if cells.dropna().str.lower().isin(["true", "false"]).all():
        return cells.str.lower().map({"true": True, "false": False}).astype(object)
    return cells


def _fairest_period(
    source: Source, name: Hashable, keys: pd.DataFrame, cells: pd.DataFrame
) -> tuple[pd.Index, list[Hashable], str]:
    """Each gauge's rows of its fairest period, the columns that vary, and those periods' names.

    A calibration has one set of parameters, so what differs between its periods is a score.
    """
    periods = pd.Series(as_text(source.column(name)).to_pylist(), dtype=object).fillna("")
    ranks = periods.map(lambda period: scores.ScoreName.of(period).period)
    is_used = ranks == ranks.groupby(keys.gauge).transform("min")
    firsts = ~keys.assign(period=periods).duplicated()
    counts = cells[firsts].groupby([keys.gauge, keys.formulation, keys.run]).nunique()
    varying = list(counts.columns[counts.max() > 1])
    return keys.index[is_used], varying, listing(periods[is_used].unique(), 3)


def _score_rows(keys: pd.DataFrame, cells: pd.DataFrame) -> pd.DataFrame:
    """One row for each gauge and formulation. Several columns are each a formulation's."""
    parts = [keys.assign(score=column) for _, column in cells.items()]
    if len(parts) > 1:
        models = [scores.ScoreName.of(name).model for name in cells]
        models = models if all(models) and len(set(models)) == len(models) else list(cells)
        parts = [p.assign(formulation=str(m)) for p, m in zip(parts, models, strict=True)]
    return pd.concat(parts or [keys[:0].assign(score=np.nan)]).dropna()


def _efficiency_rows(
    source: Source, keys: pd.DataFrame, cells: pd.DataFrame, measure: str
) -> pd.DataFrame:
    """The scores on the scale of KGE and NSE."""
    for name, column in cells.items():
        if (column > 1 + 1e-6).any():
            raise InputError(
                f"{source.place(name, int(column.idxmax()))} holds {column.max():g}, but a score "
                "such as KGE is at most 1. Give it as a fraction, or set score_column to another "
                "column. If it is an error, set score_kind to error."
            )
    rows = _score_rows(keys, cells)
    stated = scores.ScoreName.of(cells.columns[0]).measure if len(cells.columns) else ""
    if (stated or measure) == "nnse":
        rows["score"] = 2 - 1 / rows.score.clip(lower=1e-9)
    return rows
