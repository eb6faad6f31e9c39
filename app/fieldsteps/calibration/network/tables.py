"""Telling a network's tables from one bore's, and giving each bore its share of them."""

from collections.abc import Collection, Hashable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fieldsteps.arrays import Integers
from fieldsteps.calibration.inputs import combine, layouts
from fieldsteps.calibration.inputs.combine import BoreTable
from fieldsteps.calibration.inputs.roles import BORES
from fieldsteps.calibration.network.locations import (
    Locations,
    open_locations,
    pump_key,
    read_locations,
)
from fieldsteps.calibration.network.saved import SavedNetwork, is_network, read_network
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.cells import has_values
from fieldsteps.files.groups import Grouped, share_out, thinned
from fieldsteps.files.layout import HEADER, SETTING, Choice, Layout
from fieldsteps.files.names import in_brackets, is_nameless, without_brackets
from fieldsteps.files.resolver import require_format_used
from fieldsteps.files.source import File, Source, not_there
from fieldsteps.files.units import is_some_unit

MOST_BORES = 20_000


@dataclass
class NetworkTable:
    """A network's files. No cell is read until its bore is, so a bad one fails only that bore."""

    #: Each file whole.
    sources: list[Source]
    #: The column that names each row's bore in the output.
    column: str
    saved: SavedNetwork | None
    locations: Locations
    #: By each file's position: the files that serve every bore, and each bore's own parts.
    shared: dict[int, Source] = field(default_factory=dict)
    own: dict[str, dict[int, Source]] = field(default_factory=dict)
    #: Each bore's rows, if one long table is all the input. The output is then that table.
    rows: dict[str, Integers] | None = None
    #: The parts of long tables whose rows name no bore.
    nameless: list[Source] = field(default_factory=list)
    #: Each pump's ``pump_key``.
    pumps: set[str] = field(default_factory=set)
    #: The positions of the files that the setting ``format`` is about.
    declared: set[int] = field(default_factory=set)
    #: How the bores were told apart, and what to warn of.
    layouts: list[Layout] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def source(self) -> Source:
        return self.sources[0]

    @property
    def names(self) -> list[str]:
        """The saved bores, and then the new ones as the files first have them."""
        return [*dict.fromkeys([*(self.saved.bores if self.saved else ()), *self.own])]

    def inputs_of(self, bore: str) -> dict[int, Source]:
        return dict(sorted((self.shared | self.own.get(bore, {})).items()))


def lay_out(inputs: Sequence[object], settings: CalibrationSettings) -> list[Source]:
    """Each input with its layout, and then the locations."""
    sides = [] if settings.locations is None else [open_locations(settings)]
    return [*layouts.lay_out(inputs, settings), *sides]


def read(inputs: Sequence[object], settings: CalibrationSettings) -> BoreTable | NetworkTable:
    sources = [BORES.open(given, settings) for given in inputs]
    saved = read_network(settings.model) if settings.model and is_network(settings.model) else None
    if not (saved or settings.bore_column or settings.locations is not None):
        one = combine.read(sources, settings)
        if settings.model or not _names_many_heads([part.source for part in one.parts]):
            return one
    elif settings.model and not saved:
        raise InputError(
            "Setting model is one bore's, but bore_column or locations asks for a network. Give a "
            "network's model.parquet, or clear them."
        )
    laid_out = layouts.lay_out(thinned(sources), settings.model_copy(update={"model": None}))
    column = _bore_column(laid_out, settings, saved)
    network = NetworkTable(sources, column, saved, read_locations(settings, column))
    found = [source.layout for source in laid_out]
    network.pumps = set(map(pump_key, _pump_names(sources, found)))
    network.declared = {number for number, layout in enumerate(found) if layout.own}
    network.warnings += require_format_used(settings, [*found, *network.locations.layouts])
    tables = share_out(sources, found, column, "bore_column", MOST_BORES)
    if settings.bore_column and not any(t.column for t in tables) and _have_heads(laid_out):
        raise not_there("Setting bore_column names", column, sources)
    for number, table in enumerate(tables):
        if table.column is not None:
            _split_rows(network, number, table)
    unsplit = {number: table.source for number, table in enumerate(tables) if not table.column}
    _split_columns(network, unsplit, laid_out)
    if not network.names:
        raise not_there("Setting bore_column names", column, sources)
    if len(tables) == 1 and tables[0].column and not any(c.terms.members for c in found[0].choices):
        network.rows = dict(tables[0].groups)
    return network


def _pump_names(sources: Sequence[Source], found: Sequence[Layout]) -> Iterator[Hashable]:
    for source, layout in zip(sources, found, strict=True):
        for choice in layout.every("pumping"):
            yield from [choice.terms.name, source.stem]
        for choice in layout.every("pump"):
            yield from source.table[choice.columns[0]].dropna().unique()


def _have_heads(laid_out: Sequence[Source]) -> bool:
    return any(source.layout.get("head") for source in laid_out)


def _names_many_heads(laid_out: Sequence[Source]) -> bool:
    """A file such as ``heads.csv`` holds heads, so its several series are several bores'."""
    named = [source for source in laid_out if source.layout.file_role == "head"]
    return not _have_heads(laid_out) and any(len(_head_columns(x, ())) > 1 for x in named)


def _bore_column(
    laid_out: Sequence[Source], settings: CalibrationSettings, saved: SavedNetwork | None
) -> str:
    if wanted := settings.bore_column or (saved and saved.column):
        return wanted
    usual = [choice.columns[0] for source in laid_out for choice in source.layout.every("bore")]
    if len(set(usual)) > 1:
        raise InputError(
            f"Columns {listing(map(repr, usual))} could each name the bores. Set bore_column to "
            "the one to use."
        )
    return str(usual[0]) if usual else "bore"


def _split_rows(network: NetworkTable, number: int, table: Grouped) -> None:
    """Share out a long table."""
    source, order = table.source, np.concatenate([*table.groups.values()])
    cells = source.table.take(order)
    cells.index = order
    start = 0
    for bore, rows in table.groups.items():
        files = (File(source.name, len(rows)),) if source.files else ()
        places = rows if source.rows is None else source.rows[rows]
        piece = replace(source, frame=cells[start : start + len(rows)], files=files, rows=places)
        start += len(rows)
        if bore:
            network.own.setdefault(bore, {})[number] = piece
        else:
            network.nameless.append(piece)
            network.warnings.append(
                f"{source.place(table.column, int(rows[0]))} names no bore. Such rows are not "
                f"used ({counted(len(rows), 'row')})."
            )
    _note_layout(network, source, [table.column], SETTING)


def _split_columns(
    network: NetworkTable, unsplit: dict[int, Source], laid_out: Sequence[Source]
) -> None:
    """Share out the tables with a column for each bore. Any other table serves every bore."""
    heads, known = None, set(network.names)
    if not _have_heads(laid_out):
        # The heads are in the file that is named after them, or else in the first that can be.
        may_be = [n for n in unsplit if laid_out[n].layout.file_role in ("head", None)]
        may_be.sort(key=lambda number: laid_out[number].layout.file_role is None)
        heads = next((n for n in may_be if _head_columns(laid_out[n], known)), None)
    if heads is not None:
        columns = _head_columns(laid_out[heads], known)
        _add_columns(network, heads, unsplit.pop(heads), columns, "head")
    bores = set(network.names)
    for number, source in unsplit.items():
        layout = laid_out[number].layout
        columns = [name for name in layout.header if _bore_and_unit(name)[0] in bores]
        if columns and layout.file_role:
            _add_columns(network, number, source, columns, layout.file_role)
        elif layout.get("head"):
            raise InputError(
                f"The heads in {source.name} belong to no bore: {source.outline}. Set bore_column "
                "to the column that names the bores."
            )
        elif set(columns) & set(layout.left_over):
            raise InputError(
                f"There is a column for each bore in {source.name}, but nothing says what they "
                "hold. Name the file after that, as in rain.csv."
            )
        else:
            network.shared[number] = source


def _head_columns(source: Source, known: Collection[str]) -> list[Hashable]:
    """The columns without a role that hold numbers or nothing, or are named after a known bore."""
    layout, series = source.layout, set(layouts.unread_series(source, 0))
    # Among heads, a column called P or E is a bore and not the weather.
    if layout.file_role == "head":
        series |= {c.columns[0] for c in layout.choices if c.terms.vague and c.role != "time"}
    series |= {
        name
        for name in layout.left_over
        if _bore_and_unit(name)[0] in known
        or (series and not (is_nameless(name) or has_values(source.column(name))))
    }
    return [name for name in layout.header if name in series]


def _bore_and_unit(header: Hashable) -> tuple[str, str]:
    """``North (ft)`` is the bore North, but ``North (deep)`` is a bore's whole name."""
    units = [note for note in in_brackets(header) if is_some_unit(note, "level")]
    return (without_brackets(header), f" ({units[0]})") if units else (str(header).strip(), "")


def _add_columns(
    network: NetworkTable, number: int, source: Source, columns: list[Hashable], role: str
) -> None:
    if len(columns) > MOST_BORES:
        raise InputError(f"{source.name} has {len(columns):,} bores; the limit is {MOST_BORES:,}.")
    others = source.table.drop(columns=columns).reset_index(drop=True)
    doubtful, unproven = set(source.doubtful), set(source.unproven)
    for column in columns:
        bore, unit = _bore_and_unit(column)
        if number in network.own.get(bore, {}):
            raise InputError(f"{source.name} has two columns for the bore {bore!r}. Rename one.")
        names = {**{name: name for name in others}, column: role + unit}
        network.own.setdefault(bore, {})[number] = replace(
            source,
            frame=others.assign(**{role + unit: source.table[column].array}),
            units={names[key]: source.units[key] for key in names if key in source.units},
            doubtful=[names[key] for key in names if key in doubtful],
            unproven=[names[key] for key in names if key in unproven],
        )
    _note_layout(network, source, columns, HEADER)


def _note_layout(network: NetworkTable, source: Source, columns: list[Hashable], how: str) -> None:
    file, choice = source.name if source.files else None, Choice("bores", tuple(columns), how)
    network.layouts.append(Layout(file, tuple(columns), (choice,)))
