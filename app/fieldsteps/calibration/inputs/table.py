"""One bore's typed table, from which each series is taken."""

from dataclasses import dataclass, field, replace

import numpy as np

from fieldsteps.arrays import Integers
from fieldsteps.calibration.inputs.one_file import in_model_units, series_keys
from fieldsteps.calibration.inputs.plausible import refuse_codes
from fieldsteps.calibration.inputs.readings import Readings, without_repeats
from fieldsteps.calibration.inputs.roles import USUAL, Earlier
from fieldsteps.calibration.settings import CalibrationSettings
from fieldsteps.errors import InputError, listing
from fieldsteps.files.source import Source

_ONE_SERIES = (
    "Give one value for each time, from one station. For a forecast ensemble set member_column, "
    "and for several pumped bores list them in pumps."
)


@dataclass
class Table:
    """Gives series by their ``Series.key``, and keeps count of those that were used."""

    source: Source
    settings: CalibrationSettings
    earlier: Earlier
    warnings: list[str] = field(default_factory=list)
    used: set[str] = field(default_factory=set)
    days_filled: dict[str, int] = field(default_factory=dict)
    #: What a saved model must keep besides the columns, such as the latitude.
    choices: dict[str, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert self.source.typed is not None
        self.typed = self.source.typed
        self.times = self.typed["time"].to_numpy("datetime64[us]")
        self.keys = series_keys(self.source)
        self.values = {key: in_model_units(self.source, key) for key in self.keys}
        read = {column for key in self.keys for column in self.columns(key)}
        cells = self.source.table
        #: The columns that could tell one bore or station from another.
        self.labels = cells[[name for name in cells.columns if str(name) not in read]]

    def columns(self, key: str) -> list[str]:
        return list(dict.fromkeys(item.column for item in self.source.read if item.role == key))

    def units(self, key: str) -> list[str]:
        return list(dict.fromkeys(str(item.unit) for item in self.source.read if item.role == key))

    def readings(self, key: str, rows: Integers) -> Readings:
        """A series' readings among some rows, in the model's unit."""
        role = key.partition(":")[0]
        label = f"The {role} (column {listing(map(repr, self.columns(key)), 3)})"
        written = Readings.in_order(label, self.times, self.typed[key].to_numpy(), rows)
        refuse_codes(role, written)
        return replace(written, values=self.values[key][written.rows])

    def once(self, readings: Readings, advice: str = _ONE_SERIES) -> Readings:
        """One reading for each time."""
        return without_repeats(readings, self.labels, advice, self.warnings)

    def absent(self, role: str) -> InputError:
        """The error for a series that is needed and not there."""
        outline = self.source.outline
        if role not in USUAL:
            return InputError(f"The saved model needs the series {role!r}, but {outline}.")
        advice = f"Set {role}_column to the one to use"
        if role == "evaporation":
            advice += ", or give air temperature and set latitude to have it computed"
        usual = USUAL[role]["usual"]
        if empty := [column for name in usual for column in self.source.named(name)]:
            return InputError(f"Column {empty[0]!r} gives no numbers for the {role}. {advice}.")
        return InputError(
            f"No column is named {listing(usual[:4])} or the like: {outline}. {advice}."
        )

    def told(self) -> Source:
        """The source, with the warnings, and with the series that were left aside as unused."""
        read, unused = [], list(self.source.unused)
        for item in self.source.read:
            if item.role in {"time", *self.used}:
                read.append(item._replace(role=item.role.partition(":")[0]))
            elif item.role in self.keys:
                unused.append(item.column + (f" ({item.file})" if item.file else ""))
        source = replace(self.source, read=tuple(read), unused=tuple(unused))
        return source.noting(*dict.fromkeys(self.warnings))

    @property
    def all_rows(self) -> Integers:
        return np.arange(len(self.times))
