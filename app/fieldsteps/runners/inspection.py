"""What the reader makes of some files, found without running the analysis."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from fieldsteps.errors import InputError
from fieldsteps.files.formats import Format, stated_by
from fieldsteps.files.header import NoHeaderError
from fieldsteps.files.layout import Layout
from fieldsteps.files.reading import as_source
from fieldsteps.files.source import Source
from fieldsteps.runners.apps import App
from fieldsteps.runners.layouts import lay_out_leniently
from fieldsteps.settings import Settings


@dataclass
class Inspection:
    #: Each table that could be opened, with the layout that its names give.
    tables: list[Source] = field(default_factory=list)
    #: How many of them are inputs. The others are side tables, which settings name.
    inputs: int = 0
    #: The files that could not be opened.
    unopened: list[Path] = field(default_factory=list)
    #: Names for the columns of each file without a header.
    stand_ins: dict[str, Format] = field(default_factory=dict)
    #: The settings that the tables were laid out without.
    ignored: list[str] = field(default_factory=list)
    #: What a run would stop at or, if at nothing, the input as it would be read.
    stops: list[str] = field(default_factory=list)
    read: Source | None = None

    def layout(self, number: int) -> Layout:
        """A table's layout, with what reading its cells has added."""
        first = self.tables[number].layout
        earlier = sum(table.layout.file == first.file for table in self.tables[:number])
        read = [x for x in (self.read.layouts if self.read else ()) if x.file == first.file]
        if len(read) > 1 and stated_by(first.own, "side_by_side"):
            return first.having(choice for table in read for choice in table.choices)
        return read[earlier] if earlier < len(read) else first

    @property
    def warnings(self) -> list[str]:
        sources = [self.read] if self.read else self.tables
        return list(dict.fromkeys(warning for source in sources for warning in source.warnings))


def inspect_files(app: App, paths: Sequence[Path], settings: Settings) -> Inspection:
    found = Inspection()
    try:
        found.read = app.read_series(app.read(paths, settings), settings)
    except InputError as error:
        found.stops.append(str(error))
    inputs: list[object] = list(paths)
    if found.stops:
        inputs = [given for path in paths for given in _opened(app, path, settings, found)]
        found.stops = list(dict.fromkeys(found.stops))
    found.inputs = len(inputs)
    if inputs:
        try:
            found.tables, found.ignored = lay_out_leniently(app, inputs, settings)
        except InputError:  # the files are at odds with each other
            found.tables = [lay_out_leniently(app, [one], settings)[0][0] for one in inputs]
    return found


def _opened(app: App, path: Path, settings: Settings, found: Inspection) -> list[object]:
    """The file in a form that can be laid out, if there is one."""
    try:
        try:
            lay_out_leniently(app, [path], settings)
            return [path]
        except NoHeaderError as error:
            found.stops.append(str(error))
            source = as_source(path, app.reader.options(settings, error.format))
            found.stand_ins[source.name] = error.format
            return [source]
    except InputError as error:
        found.stops.append(str(error))
        found.unopened.append(path)
        return []
