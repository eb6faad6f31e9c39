"""Tables of gauges: their scores, calibrated parameters and flow signatures."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.divides.inputs.gauges import scores
from fieldsteps.divides.inputs.gauges.crosswalk import (
    NAMES,
    Crosswalk,
    examples,
    positions_in,
    read_crosswalk,
    require_column,
    single_rows,
)
from fieldsteps.divides.inputs.ids import as_text, id_column
from fieldsteps.divides.inputs.names import BOOKKEEPING, COORDINATE, why_not_an_attribute
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, did_you_mean, listing
from fieldsteps.files.cells import as_arrow_text, has_values, mostly_match, sample
from fieldsteps.files.missing import NO_DATA
from fieldsteps.files.names import COORDINATES, name_key
from fieldsteps.files.numbers import WITH_COMMA, WITH_POINT, is_numbers
from fieldsteps.files.reading import as_source
from fieldsteps.files.source import Source

#: Kriging holds several square matrices of this side.
MOST_GAUGES = 5_000
MOST_VARIABLES = 500
#: Whole numbers with no more values than this are a switch. Text with more than 40 is no class.
_MOST_OPTIONS, _MOST_CLASSES = 8, 40
_KEY = ["gauge", "formulation"]
_DESCRIBING = {
    name_key(name) for role in ["gauge", "divide", "area", "describing"] for name in NAMES[role]
}
_COORDINATES = {name_key(name) for names in COORDINATES.values() for name in names}


@dataclass(frozen=True)
class Gauged:
    """All that the user knows at gauges.

    Rows are labelled by the gauge's position in the crosswalk and by the formulation, which is
    empty where none is named. Switches and classes are categorical.
    """

    crosswalk: Crosswalk
    #: The score that formulations are compared by, and its measure, such as ``kge``.
    scores: pd.Series
    measure: str
    #: KGE or NSE, by which poor calibrations are screened.
    efficiencies: pd.Series
    parameters: pd.DataFrame
    signatures: pd.DataFrame
    #: The tables, each with a record of what was read.
    sources: list[Source]


class _Table(NamedTuple):
    """One table. Each frame has the columns ``gauge`` and ``formulation`` first."""

    source: Source
    ids: pa.Array
    scores: pd.DataFrame
    measure: str
    efficiencies: pd.DataFrame
    values: pd.DataFrame
    has_parameters: bool


def read_gauged(divides: Source, settings: DivideSettings) -> Gauged | None:
    """The tables that the settings name, if any. ``divides`` is the typed input."""
    given = {"gauges": settings.gauges, "parameters": settings.parameters}
    given = {setting: table for setting, table in given.items() if table is not None}
    if not given and settings.crosswalk is None:
        if settings.score_column is not None:
            raise InputError("Setting score_column needs a table of scores. Set gauges as well.")
        return None
    assert divides.typed is not None
    ids = as_arrow_text(divides.typed["id"])
    own_id = [] if id_column(divides) is None else [str(id_column(divides))]
    has_crosswalk = settings.crosswalk is not None
    usual = NAMES["gauge"] + own_id if has_crosswalk else own_id + NAMES["gauge"]
    tables = [
        _read(as_source(table, settings), usual, settings, has_parameters=setting == "parameters")
        for setting, table in given.items()
    ]
    if (chosen := settings.score_column) and all(table.scores.empty for table in tables):
        columns = [name for table in tables for name in table.source.table.columns]
        raise InputError(
            f"Setting score_column is {chosen!r}, but no table of gauges has scores by that name. "
            + did_you_mean(chosen, columns)
        )

    sources = []
    if has_crosswalk:
        crosswalk, source = read_crosswalk(as_source(settings.crosswalk, settings), divides, ids)
        sources.append(source)
    else:
        crosswalk = single_rows(pa.concat_arrays([table.ids for table in tables]), ids)
    known = pa.array(crosswalk.gauges, pa.large_string())
    tables = [_matched(table, known, known if has_crosswalk else ids) for table in tables]
    crosswalk = _with_lost_zeros(crosswalk, tables, known) if has_crosswalk else crosswalk
    return _merged(crosswalk, tables, [*(table.source for table in tables), *sources], settings)


def _read(
    source: Source, usual: list[str], settings: DivideSettings, has_parameters: bool
) -> _Table:
    gauge = require_column(source, usual, "gauge")
    formulation, period = source.find(NAMES["formulation"]), source.find(NAMES["period"])
    roles = {"gauge": gauge, "formulation": formulation, "period": period}
    source = source.noting(read=[source.reading(r, n) for r, n in roles.items() if n is not None])
    ids = as_text(source.column(gauge))
    keys = pd.DataFrame({"gauge": np.arange(len(source)), "formulation": ""})
    if formulation is not None:
        modules = pd.Series(as_text(source.column(formulation)).to_pylist(), dtype=object)
        if (is_blank := modules.isna() & np.asarray(ids.is_valid())).any():
            place = source.place(formulation, int(is_blank.argmax()))
            raise InputError(f"{place} is empty. Name the formulation, or remove the row.")
        modules = modules.fillna("").str.replace(r"[\s,;+]+", " ", regex=True)
        keys["formulation"] = modules.groupby(modules.str.casefold()).transform("first")

    others = [name for name in source.table.columns if name not in roles.values()]
    is_wide = formulation is None and not has_parameters
    usable = [name for name in others if _can_be_estimated(source, name, is_wide)]
    cells = pd.DataFrame({name: _cells(source, name) for name in usable}, index=keys.index)
    found = scores.find_scores(source, cells, settings.score_column, is_wide)
    compared, screening, measure, rest, doubtful = found
    if doubtful:
        source = source.noting(
            f"Estimated {listing(doubtful)} as signatures. If they are the scores of models, set "
            "score_column to * to choose among them."
        )
    if formulation is not None and len(compared) > 1:
        raise InputError(
            f"Columns {listing(map(repr, compared))} of {source.name} could each be the score. "
            "Set score_column to one of them."
        )

    rows = keys.index
    if period is not None:
        rows, varying, source = _fairest_period(source, period, keys.assign(gauge=ids), cells[rest])
        rest = [name for name in rest if formulation is None or name not in varying]
    # One score for each gauge is that of a calibration, whose parameters the other columns are.
    has_parameters = not is_wide or (len(compared) == 1 and not any(map(scores.is_signature, rest)))
    read = {"score": compared, "parameters" if has_parameters else "signatures": rest}
    if not compared and not rest and not settings.score_column:
        raise InputError(
            f"There are no scores, parameters or signatures to use: {source.outline}. To compare "
            "formulations by another score than KGE or NSE, set score_column."
        )
    source = source.noting(
        read=[source.reading(role, *names) for role, names in read.items() if names],
        unused=[str(name) for name in others if name not in {*compared, *screening, *rest}],
    )
    values = pd.concat([keys, cells[rest].rename(columns=str)], axis=1)
    keys, cells = keys.loc[rows], cells.loc[rows]
    return _Table(
        source,
        ids,
        _score_rows(keys, cells[compared]),
        measure,
        _efficiency_rows(source, keys, cells[screening], measure),
        values if formulation is not None else values.loc[rows],
        has_parameters,
    )


def _describes_the_gauge(source: Source, name: Hashable, is_wide: bool) -> bool:
    key = name_key(name)
    if key == "x":  # without a y, it is a parameter, as in Muskingum routing
        return source.find(["y"]) is not None
    if not key or key.rstrip("0123456789") in _DESCRIBING or key in _COORDINATES:
        return True
    # Large-sample tables mix in bookkeeping. A model may give a parameter any name, such as split.
    is_bookkeeping = is_wide and why_not_an_attribute(name) in {BOOKKEEPING, COORDINATE}
    return is_bookkeeping or scores.words(name)[-1] in NAMES["describing_endings"]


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
    """A column with a few typing errors is still numbers, so that they are reported."""
    if pd.api.types.is_bool_dtype(column) or isinstance(column.dtype, pd.CategoricalDtype):
        return False
    return is_numbers(column) or mostly_match(sample(column), f"{WITH_POINT}|{WITH_COMMA}")


def _cells(source: Source, name: Hashable) -> pd.Series:
    if _is_amounts(column := source.column(name)):
        values = source.numbers(name)
        return pd.Series(np.where(np.isfinite(values) & ~np.isin(values, NO_DATA), values, np.nan))
    cells = pd.Series(as_text(column).to_pylist(), dtype=object)
    if cells.dropna().str.lower().isin(["true", "false"]).all():
        return cells.str.lower().map({"true": True, "false": False}).astype(object)
    return cells


def _fairest_period(
    source: Source, name: Hashable, keys: pd.DataFrame, cells: pd.DataFrame
) -> tuple[pd.Index, list[Hashable], Source]:
    """The rows of each gauge's fairest period, and the columns that differ between periods.

    A calibration has one set of parameters, so what differs between its periods is a score.
    """
    periods = pd.Series(as_text(source.column(name)).to_pylist(), dtype=object).fillna("")
    ranks = periods.map(lambda period: scores.ScoreName.of(period).period)
    is_used = ranks == ranks.groupby(keys.gauge).transform("min")
    firsts = ~keys.assign(period=periods).duplicated()
    counts = cells[firsts].groupby([keys.gauge, keys.formulation]).nunique()
    readings = [
        reading._replace(unit=listing(periods[is_used].unique(), 3))
        if reading.role == "period"
        else reading
        for reading in source.read
    ]
    varying = list(counts.columns[counts.max() > 1])
    return keys.index[is_used], varying, replace(source, read=tuple(readings))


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
                "such as KGE is at most 1. Give it as a fraction, or if it is an error, put rmse "
                "or bias in its name."
            )
    rows = _score_rows(keys, cells)
    stated = scores.ScoreName.of(cells.columns[0]).measure if len(cells.columns) else ""
    if (stated or measure) == "nnse":
        rows["score"] = 2 - 1 / rows.score.clip(lower=1e-9)
    return rows


def _matched(table: _Table, known: pa.Array, shown: pa.Array) -> _Table:
    """The table with each gauge's position in the crosswalk, and without those that have none."""
    positions, source = positions_in(table.ids, known), table.source
    if not (positions >= 0).any():
        where = "the crosswalk" if shown is known else "the input"
        advice = "Give the crosswalk of these gauges."
        if shown is not known:
            advice = "Set crosswalk to a table of gage_id and divide_id."
        raise InputError(
            f"No gauge has a basin: {source.name} has {examples(table.ids)}, and {where} "
            f"{examples(shown)}. {advice}"
        )
    if len(lost := table.ids.filter(positions < 0).drop_null().unique()):
        source = source.noting(
            f"Left out {counted(len(lost), 'gauge')} of {source.name} with no basin in the input: "
            f"{listing(lost.to_pylist(), 5)}."
        )
    if count := table.ids.null_count:
        source = source.noting(f"Left out {counted(count, 'row')} of {source.name} with no gauge.")

    def placed(rows: pd.DataFrame) -> pd.DataFrame:
        rows = rows.assign(gauge=positions[rows.gauge])
        return rows[rows.gauge >= 0]

    return table._replace(
        source=source,
        scores=placed(table.scores),
        efficiencies=placed(table.efficiencies),
        values=placed(table.values),
    )


def _with_lost_zeros(crosswalk: Crosswalk, tables: list[_Table], known: pa.Array) -> Crosswalk:
    """Spell each gauge as the table that kept its leading zeros does."""
    gauges = list(crosswalk.gauges)
    for table in tables:
        for name, position in zip(
            table.ids.to_pylist(), positions_in(table.ids, known), strict=True
        ):
            if position >= 0 and name.startswith("0") and len(name) > len(gauges[position]):
                gauges[position] = name
    return crosswalk._replace(gauges=gauges)


def _merged(
    crosswalk: Crosswalk, tables: list[_Table], sources: list[Source], settings: DivideSettings
) -> Gauged:
    def one_row_each(parts: list[pd.DataFrame]) -> pd.DataFrame:
        grouped = pd.concat(parts or [pd.DataFrame(columns=_KEY)]).groupby(_KEY)
        differs = grouped.nunique() > 1
        for row, column in np.argwhere(differs.to_numpy())[:1]:
            gauge, formulation = differs.index[row]
            raise InputError(
                f"Gauge {crosswalk.gauges[gauge]} has two values of {differs.columns[column]}"
                f"{formulation and ' for '}{formulation} in "
                f"{listing(dict.fromkeys(table.source.name for table in tables))}. Keep one row "
                "for each gauge, formulation and period."
            )
        return grouped.first().dropna(how="all").dropna(how="all", axis=1)

    def first_scores(parts: list[pd.DataFrame]) -> pd.Series:
        """Of two tables with scores, that of ``gauges`` counts."""
        found = one_row_each([part for part in parts if len(part)][:1])
        return found.get("score", pd.Series(index=found.index, dtype=float))

    parameters, signatures = (
        one_row_each([table.values for table in tables if table.has_parameters == wanted]).apply(
            _with_classes, class_columns=settings.class_columns
        )
        for wanted in (True, False)
    )
    gauged = Gauged(
        crosswalk,
        first_scores([table.scores for table in tables]),
        next((table.measure for table in tables if len(table.scores)), ""),
        first_scores([table.efficiencies for table in tables]),
        parameters,
        signatures,
        sources,
    )
    _check(gauged)
    return gauged


def _with_classes(column: pd.Series, class_columns: Sequence[str]) -> pd.Series:
    """Make a column categorical if its values must never be averaged."""
    if column.dtype != float:
        return column.astype("category")
    is_whole = (column.dropna() % 1 == 0).all()
    is_named = bool(set(scores.words(column.name)) & set(NAMES["classes"]))
    is_chosen = name_key(column.name) in map(name_key, class_columns)
    if is_chosen or (is_whole and (is_named or column.nunique() <= _MOST_OPTIONS)):
        return (column.astype("Int64") if is_whole else column).astype("category")
    return column


def _check(gauged: Gauged) -> None:
    tables = [gauged.scores, gauged.parameters, gauged.signatures]
    gauges = len({gauge for table in tables for gauge, _ in table.index})
    variables = [*gauged.parameters.columns, *gauged.signatures.columns]
    if gauges > MOST_GAUGES or len(variables) > MOST_VARIABLES:
        raise InputError(
            f"There are {counted(gauges, 'gauge')} and {counted(len(variables), 'column')} to "
            f"estimate, and the limits are {MOST_GAUGES:,} and {MOST_VARIABLES}. Run each region "
            "on its own, or give fewer columns."
        )
    if twice := set(gauged.parameters.columns) & set(gauged.signatures.columns):
        raise InputError(
            f"Both gauges and parameters have {listing(sorted(twice))}. Keep each in one table."
        )
