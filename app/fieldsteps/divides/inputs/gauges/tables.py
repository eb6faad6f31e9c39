"""Tables of gauges: their scores, calibrated parameters and flow signatures."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import pyarrow as pa

from fieldsteps.divides.engine.limits import MOST_GAUGES
from fieldsteps.divides.inputs.catchments import Catchments
from fieldsteps.divides.inputs.gauges import scores
from fieldsteps.divides.inputs.gauges.basins import find_basins
from fieldsteps.divides.inputs.gauges.crosswalk import Crosswalk, NoBasins, examples
from fieldsteps.divides.inputs.gauges.network import has_flowpaths
from fieldsteps.divides.inputs.gauges.one_table import (
    GaugeTable,
    as_first_spelt,
    declines_scores,
    read_gauge_table,
)
from fieldsteps.divides.inputs.ids import positions_in
from fieldsteps.divides.inputs.names import columns_named
from fieldsteps.divides.inputs.positions import Places
from fieldsteps.divides.inputs.realizations import read_calibrated
from fieldsteps.divides.inputs.roles import CROSSWALK, GAUGES
from fieldsteps.divides.settings import DivideSettings
from fieldsteps.errors import InputError, counted, did_you_mean, listing
from fieldsteps.files.formats import Format, Terms
from fieldsteps.files.resolver import resolve
from fieldsteps.files.source import Source

MOST_VARIABLES = 500
_KEY = ["gauge", "formulation"]


@dataclass(frozen=True)
class Gauged:
    """All that the user knows at gauges.

    Rows are labelled by the gauge's position in the crosswalk and by the formulation, which is
    empty where none is named. Columns that are known to hold classes are categorical.
    """

    crosswalk: Crosswalk
    #: The score that formulations are compared by, and its measure, such as ``kge``. A failed
    #: calibration has −∞.
    scores: pd.Series
    measure: str
    #: KGE or NSE, by which poor calibrations are screened.
    efficiencies: pd.Series
    parameters: pd.DataFrame
    signatures: pd.DataFrame
    #: The tables, each with its layout and warnings.
    sources: list[Source]
    #: Those that belong to no one table.
    warnings: list[str]


def open_side_tables(settings: DivideSettings, id_column: Hashable | None) -> dict[str, Source]:
    """Each table that a setting names, with its layout."""
    # Without a crosswalk a gauge is a row of the input, so the input's name for its ids is best.
    own_id = Terms(column=(str(id_column),), vague=settings.crosswalk is not None)
    listed = None if id_column is None else Format(roles={"gauge": (own_id,)})
    tables = {}
    for name, reader in {"gauges": GAUGES, "parameters": GAUGES, "crosswalk": CROSSWALK}.items():
        table = getattr(settings, name)
        if table is None or (reader is CROSSWALK and has_flowpaths(table)):
            continue
        calibrated = read_calibrated(table) if name == "parameters" else None
        source = reader.open(table if calibrated is None else calibrated, settings)
        also = listed if reader is GAUGES else None
        [tables[name]] = resolve(reader, [source], settings, listed=also)
    return tables


def read_gauged(
    divides: Catchments, settings: DivideSettings, places: Places | None = None
) -> Gauged | None:
    """The tables that the settings name, if any."""
    given = open_side_tables(settings, divides.id_column)
    for name in (name for name, table in given.items() if not len(table)):
        raise InputError(f"{given[name].name} has no rows. Set {name} to another, or clear it.")
    tables = [
        read_gauge_table(given[name], settings, name == "parameters")
        for name in ["gauges", "parameters"]
        if name in given
    ]
    _require_scores(settings, tables)
    if not given and settings.crosswalk is None:
        return None
    wanted = pa.concat_arrays([pa.array([], pa.large_string()), *(table.ids for table in tables)])
    crosswalk, sources, warnings = find_basins(divides, places, given, wanted, settings)
    known = pa.array(crosswalk.gauges, pa.large_string())
    shown = known if crosswalk.has_basins else divides.ids
    refused = pa.array(crosswalk.refused, pa.large_string())
    matched = [_matched(table, known, shown, refused, warnings) for table in _spelt_alike(tables)]
    tables = _best_runs(matched)
    crosswalk = _with_lost_zeros(crosswalk, tables, known) if crosswalk.has_basins else crosswalk
    sources = [*(table.source for table in tables), *sources]
    return _merged(crosswalk, tables, sources, warnings, settings)


def _require_scores(settings: DivideSettings, tables: list[GaugeTable]) -> None:
    """Stop if a setting about scores would have no effect, or a score may have been missed."""
    columns = [name for table in tables for name in table.columns]
    named = None if declines_scores(settings) else settings.score_column
    for chosen in named.split(",") if named else ():
        if not tables:
            raise InputError("Setting score_column needs a table of scores. Set gauges as well.")
        if all(t.scores.empty for t in tables) or not scores.chosen_scores(columns, chosen):
            raise InputError(
                f"Setting score_column names {chosen!r}, but no table of gauges has scores by that "
                f"name. {did_you_mean(chosen, columns)}"
            )
    if all(table.scores.empty for table in tables):
        for table in (table for table in tables if table.question):
            raise InputError(table.question)
        if settings.score_kind is not None:
            raise InputError("Setting score_kind needs a score. Set score_column, or clear it.")
    if settings.min_score is not None and all(table.efficiencies.empty for table in tables):
        raise InputError(
            "Setting min_score needs a KGE or NSE for each gauge. Set gauges to a table that has "
            "one, and score_column to its name, or clear min_score."
        )


def _spelt_alike(tables: list[GaugeTable]) -> list[GaugeTable]:
    """The tables, with each formulation spelt as that of the parameters has it."""
    parts = ["parameters", "scores", "efficiencies"]
    frames = [getattr(table, part) for table in tables[::-1] for part in parts]
    names = pd.Series([name for rows in frames for name in rows.formulation.unique()], dtype=object)
    spelt = dict(zip(names, as_first_spelt(names), strict=True))

    def respelt(rows: pd.DataFrame) -> pd.DataFrame:
        return rows.assign(formulation=[spelt[name] for name in rows.formulation])

    return [t._replace(**{part: respelt(getattr(t, part)) for part in parts}) for t in tables]


def _matched(
    table: GaugeTable, known: pa.Array, shown: pa.Array, refused: pa.Array, warnings: list[str]
) -> GaugeTable:
    """The table with each gauge's position in the crosswalk, and without those that have none."""
    positions, source = positions_in(table.ids, known), table.source
    if not (positions >= 0).any():
        where = "the crosswalk" if shown is known else "the input"
        advice = "Set crosswalk to that of these gauges."
        if shown is not known:
            advice = "Set crosswalk to a table of gage_id and divide_id."
        raise NoBasins(
            f"No gauge has a basin: {source.name} has {examples(table.ids)}, and {where} "
            f"{examples(shown)}. {' '.join([*warnings, advice])}"
        )
    is_lost = (positions < 0) & (positions_in(table.ids, refused) < 0)
    if len(lost := table.ids.filter(is_lost).drop_null().unique()):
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
        parameters=placed(table.parameters),
        signatures=placed(table.signatures),
    )


def _best_runs(tables: list[GaugeTable]) -> list[GaugeTable]:
    """Of a calibration's runs, keep the best: by its own table's scores, or else the other's."""
    scored = [table for table in tables if len(table.scores)]
    kept = []
    for table in tables:
        judge = table if len(table.scores) or not scored else scored[0]
        merit = -judge.scores.score.abs() if judge.measure in scores.ERRORS else judge.scores.score
        best = judge.scores.assign(score=merit).sort_values(
            ["score", "run"], ascending=[False, True]
        )
        best = pd.MultiIndex.from_frame(best.drop_duplicates(_KEY)[[*_KEY, "run"]])
        parts, several = {}, set()
        for name in ["scores", "efficiencies", "parameters"]:
            rows = getattr(table, name).reset_index(drop=True)
            is_best = pd.Series(pd.MultiIndex.from_frame(rows[[*_KEY, "run"]]).isin(best))
            calibrations, values = [rows.gauge, rows.formulation], rows.drop(columns=[*_KEY, "run"])
            of_best = values[is_best].reindex(rows.index).groupby(calibrations).transform("first")
            # A row of no run and no score may add some columns to the best, if it agrees with it.
            differs = (values.ne(of_best) & values.notna() & of_best.notna()).any(axis=1)
            is_beaten = ~is_best & is_best.groupby(calibrations).transform("any")
            is_beaten &= (rows.run != "") | differs
            parts[name] = rows[~is_beaten].drop(columns="run")
            several |= {*rows.gauge[is_beaten]}
        note = f"Took the best of several runs at {counted(len(several), 'gauge')} of"
        source = table.source.noting(f"{note} {table.source.name}.") if several else table.source
        signatures = table.signatures.drop(columns="run")
        kept.append(table._replace(source=source, signatures=signatures, **parts))
    return kept


def _with_lost_zeros(crosswalk: Crosswalk, tables: list[GaugeTable], known: pa.Array) -> Crosswalk:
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
    crosswalk: Crosswalk,
    tables: list[GaugeTable],
    sources: list[Source],
    warnings: list[str],
    settings: DivideSettings,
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
                "for each gauge, formulation and period, or give each run its score. If a column "
                "tells the rows apart, give it as the formulation in the setting format, or leave "
                "some out with its leave_out."
            )
        return grouped.first().dropna(how="all").dropna(how="all", axis=1)

    def first_scores(parts: list[pd.DataFrame]) -> pd.Series:
        """Of two tables with scores, that of ``gauges`` counts."""
        found = one_row_each([part for part in parts if len(part)][:1])
        return found.get("score", pd.Series(index=found.index, dtype=float))

    parameters, signatures = (
        one_row_each([part for part in parts if part.shape[1] > len(_KEY)]).apply(
            _with_classes, class_columns=settings.class_columns
        )
        for parts in ([t.parameters for t in tables], [t.signatures for t in tables])
    )
    gauged = Gauged(
        crosswalk,
        first_scores([table.scores for table in tables]),
        next((table.measure for table in tables if len(table.scores)), ""),
        first_scores([table.efficiencies for table in tables]),
        parameters,
        signatures,
        sources,
        warnings,
    )
    _check(gauged)
    if gauged.scores.empty and len(parameters) and not declines_scores(settings):
        warnings.append(
            "No score was read, so every calibration is a donor. If a column holds one, set "
            "score_column."
        )
    return gauged


def _with_classes(column: pd.Series, class_columns: Sequence[str]) -> pd.Series:
    """Make a column categorical if it is text, or a setting or its name says so."""
    if column.dtype != float:
        return column.astype("category")
    is_whole = (column.dropna() % 1 == 0).all()
    is_named = bool(set(scores.words(column.name)) & set(scores.NAMES["classes"]))
    is_chosen = bool(columns_named([column.name], class_columns))
    if is_chosen or (is_whole and is_named):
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
            f"Both gauges and parameters have {listing(sorted(twice))}. Keep each in one table, "
            "or list each table's parameters and signatures in the setting format."
        )
