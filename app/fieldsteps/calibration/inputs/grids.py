"""A grid with a row for each year and a column for each month, given a row for each month."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.calibration.inputs.roles import BORES, SERIES
from fieldsteps.calibration.inputs.series import DAY
from fieldsteps.errors import InputError, listing
from fieldsteps.files.cells import TEXT, as_arrow_text, mostly_match, sample, tidy
from fieldsteps.files.formats import NONE, Format, Terms
from fieldsteps.files.layout import FILE_NAME
from fieldsteps.files.names import MONTH_NAMES, MONTHS, NAMES, told_apart, words
from fieldsteps.files.roles import TIME
from fieldsteps.files.source import File, Source, concatenated, without_totals
from fieldsteps.files.time_columns import every_way
from fieldsteps.files.units import is_some_unit

#: 2019, FY2019, or a year that runs into the next: 2019/20.
_YEAR = r"(?:[FW]Y ?)?(?P<first>\d{4})(?:\.0|(?P<next> ?[-/–] ?(?:\d\d){1,2}))?"
#: A column of such years does not count from January.
_OWN_YEAR = r"(?i)water|hydro|financ|fiscal|\b[fw]y"
#: With so many names of months, a table is a grid.
_ENOUGH = 6
#: How many of each period a row of a grid has, and the fewest days from one such row to the next.
_IN_A_ROW = {"month": (12, 365), "day": (31, 28), "hour": (24, 1)}
_HOW_TO_NAME_MONTHS = (
    'give the twelve names in the setting format, as in time = { months = ["Jan", "Feb", ...] }'
)

#: The column for each month, counted from 0, in the order of the file.
Months = dict[int, Hashable]


def with_row_for_each_month(source: Source, formats: Sequence[Format]) -> Source:
    """Any other table comes back as it is. The months' values are called ``value``."""
    stated = [t for f in formats if f.is_own and source.fits(f) for t in f.roles.get(TIME, ())]
    names = next((terms.months for terms in stated if terms.months), ())
    series = _series(source, [_spelling(name, names) for name in names] or MONTH_NAMES)
    if not series or (year := _year_column(source, stated)) is None:
        return source
    # A table with whole dates is no grid, whatever its other columns are called.
    if not names and any([*way.columns] != ["year"] for way in every_way(source)):
        return source
    for rest, months in series.items():
        if len(months) < 12 - names.count(NONE):
            raise InputError(
                f"{source.name} has a column for each month, but only {len(months)} are known "
                f"({listing(months.values(), 3)}). Name all the months alike, or "
                f'{_HOW_TO_NAME_MONTHS}, with "none" for any that is absent.'
            )
        if rest.endswith("(2)"):
            raise InputError(
                f"{source.name} has each month twice. Save each grid as a file of its own."
            )
    source = without_totals(without_totals(source, source.table.columns[0]), year)
    stamp = next((terms.stamp for terms in stated if terms.stamp), None)
    dates = _dates(source, year, [*next(iter(series.values()))], stamp)
    return _with_days(_unpivoted(source, series, year, dates), year)


def refuse_unread_grid(source: Source) -> None:
    """Name the true cause, if a table without times has its months or years along the top."""
    years = [name for name in source.table.columns if re.fullmatch(_YEAR, str(name))]
    if _series(source, MONTH_NAMES) or (len(years) > 2 and len(source) in (12, 13)):
        raise InputError(
            f"{source.name} seems to be a grid, with months or years along its top. Save it with "
            "a row for each date, or else with a column of years, like 2019 or 2019/20, and one "
            "for each month. If a column has each row's date, set time_column to it."
        )


def refuse_yearly_series(source: Source) -> None:
    """A grid's other columns, such as its total, would give a year's number to every month."""
    for choice in source.layout.every(*SERIES) if source.unpivoted else ():
        role = BORES.role(choice.role)
        if role.quantity and not source.unpivoted.keys() >= {*choice.columns}:
            raise InputError(
                f"In {source.name}, {choice.label} has one number for a whole row of months, and "
                f"cannot be the {choice.role}. The months' own numbers are called "
                f"{listing(map(repr, source.unpivoted))}. {role.advice('column', 'that')}."
            )


def refuse_periods_as_pumps(source: Source, times: Times) -> None:
    """In a file of pumping, a column for each month, day or hour would pass for a pump."""
    pumps = [pump.columns[0] for pump in source.layout.every("pumping") if pump.how == FILE_NAME]
    for period, (count, days) in _IN_A_ROW.items() if len(pumps) >= _ENOUGH else ():
        # One more column may be the total.
        fits = len(pumps) in (count, count + 1) and (np.diff(np.unique(times)) >= days * DAY).all()
        if fits or _series(source, MONTH_NAMES):
            advice = _HOW_TO_NAME_MONTHS if period == "month" else "save it with a row for each"
            raise InputError(
                f"{source.name} may have a column for each {period} ({listing(pumps, 3)}). If so, "
                f"{advice}. If they are bores, list them in pumps."
            )


def _spelling(name: str, names: Sequence[str]) -> str:
    """``J`` must not find ``J (2)``, if that is another month."""
    return re.escape(name) + (r"(?! \(\d\))" if f"{name} (2)" in names else "")


def _series(source: Source, spellings: Sequence[str]) -> dict[str, Months]:
    """The months' columns, by the rest of their names: ``Jan (ML)`` and ``Jan flag`` differ."""
    groups = "|".join(f"({spelling})" for spelling in spellings)
    pattern = re.compile(rf"(?i)(?<![^\W_])(?:{groups})(?![^\W_])")
    found: dict[str, Months] = {}
    for name in source.table.columns:
        if month := pattern.search(str(name)):
            rest = pattern.sub("", str(name), count=1).strip(" ._-")
            found.setdefault(rest, {}).setdefault((month.lastindex or 1) - 1, name)
    return {rest: months for rest, months in found.items() if len(months) >= _ENOUGH}


def _year_column(source: Source, stated: Sequence[Terms]) -> Hashable | None:
    named = [name for terms in stated for name in terms.column]
    named += [*NAMES["date_parts"]["year"], "*year"]
    candidates = [*source.named(*named), source.table.columns[0]]
    return next((x for x in candidates if mostly_match(sample(source.column(x)), _YEAR)), None)


def _dates(source: Source, year: Hashable, order: list[int], stamp: str | None) -> pd.DataFrame:
    """Each cell's month, like ``2019-07``, with a column for each month of the grid's year."""
    cells = pd.Series(tidy(as_arrow_text(source.column(year))), dtype=TEXT).astype("string")
    parts = cells.str.extract(f"^{_YEAR}$")
    if (wrong := (parts["first"].isna() & cells.notna()).to_numpy()).any():
        row = int(wrong.argmax())
        raise InputError(
            f"{source.place(year, row)} holds {cells[row]!r}, which is no year. Correct it, or "
            "remove the row."
        )
    # A year of water or of accounts runs from, say, July to June.
    is_in_turn = (np.diff((np.array(order) - order[0]) % 12) > 0).all()
    start = order[0] if is_in_turn and order != sorted(order) else 0
    is_single = parts["next"].isna() & cells.notna()
    if start and is_single.any() and stamp not in ("start", "end"):
        raise InputError(
            f"In {source.name}, each row runs from {MONTHS[start].title()} into the next year. In "
            f'the setting format, give time = {{ stamp = "start" }} if {year!r} is the year in '
            'which the row starts, or "end" if it is the one in which it ends.'
        )
    if not start and parts["next"].notna().any():
        raise InputError(
            f"In {source.name}, each row of {year!r} spans two years, but the months do not show "
            "where the second starts. Put their columns in order of time."
        )
    if not start and not stamp and re.search(_OWN_YEAR, f"{year} {cells.dropna().iloc[0]}"):
        raise InputError(
            f"In {source.name}, the years in {year!r} may not start in January. Put the months' "
            'columns in order of time or, if they are, give time = { stamp = "start" } in the '
            "setting format."
        )
    first = parts["first"].astype("Int64") - (is_single & bool(start and stamp == "end"))
    return pd.DataFrame(
        {
            month: (first + (month < start)).astype("string") + f"-{month + 1:02}"
            for month in sorted(order, key=lambda month: (month - start) % 12)
        }
    )


def _unpivoted(
    source: Source, series: dict[str, Months], year: Hashable, dates: pd.DataFrame
) -> Source:
    table, size = source.table.reset_index(drop=True), dates.shape[1]
    kept = table.drop(columns=[name for months in series.values() for name in months.values()])
    wanted = [_series_name(rest) for rest in series]
    named = dict(zip(told_apart([*kept, *wanted])[kept.shape[1] :], series.values(), strict=True))
    each_month = []
    for month, cells in dates.items():
        rows = kept.assign(**{name: table.get(months.get(month)) for name, months in named.items()})
        rows[year] = cells
        each_month.append(rows)
    places = np.tile(np.arange(len(table)), size)
    order = np.argsort(places, kind="stable")

    def renamed(columns: Sequence[Hashable]) -> list[Hashable]:
        return [*columns, *(n for n, months in named.items() if {*months.values()} & {*columns})]

    units = {n: source.units[x] for n in named for x in named[n].values() if x in source.units}
    return replace(
        source,
        frame=concatenated(each_month).take(order).reset_index(drop=True),
        files=tuple(File(file.name, file.rows * size) for file in source.files),
        rows=places[order] if source.rows is None else source.rows[places[order]],
        stated={**source.stated, TIME: year},
        units={**source.units, **units},
        doubtful=renamed(source.doubtful),
        unproven=renamed(source.unproven),
        unpivoted={name: [*months.values()] for name, months in named.items()},
    )


def _series_name(rest: str) -> str:
    """``rain`` for ``rain_jan``, and ``value (ML)`` for ``Jan (ML)``."""
    return rest if words(rest) and not is_some_unit(rest, "volume") else f"value {rest}".strip()


def _with_days(source: Source, month: Hashable) -> Source:
    """A grid of daily values has a row for each day of the month, even for 30 February."""
    found = source.named(*NAMES["date_parts"]["day"])
    found += [x for x in source.named("date") if mostly_match(sample(source.column(x)), r"\d\d?")]
    if not found:
        return source
    assert source.rows is not None
    days, starts = source.numbers(found[0]), pd.to_datetime(source.frame[month], format="%Y-%m")
    rows = np.flatnonzero(~(days > starts.dt.days_in_month))
    frame = source.frame.copy(deep=False)
    frame[month] = (starts + pd.to_timedelta(days - 1, "D")).dt.strftime("%Y-%m-%d")
    frame = frame.take(rows).reset_index(drop=True)
    files = tuple(File(file.name, len(rows)) for file in source.files)
    return replace(source, frame=frame, files=files, rows=source.rows[rows])
