"""Reading tables as the app does, for the tests of its input."""

import numpy as np
import pandas as pd

from fieldsteps import CalibrationSettings
from fieldsteps.calibration.inputs.combine import combine, read_file
from fieldsteps.calibration.inputs.readings import daily_means
from fieldsteps.calibration.inputs.record import read_record
from fieldsteps.files.reading import as_source


def read(frame, **settings):
    settings = CalibrationSettings(**settings)
    return read_record(as_source(frame, settings), settings)


def read_files(paths, **settings):
    settings = CalibrationSettings(**settings)
    sources = [source for path in paths for source in read_file(path, settings)]
    return read_record(combine(sources, settings), settings)


def saved(folder, tables):
    """Write tables or texts under their file names, and give the paths."""
    for name, table in tables.items():
        text = table if isinstance(table, str) else table.to_csv(index=False)
        (folder / name).write_text(text, "utf-8", newline="")
    return [folder / name for name in tables]


def heads_of(record):
    daily = daily_means(record.heads.readings)
    return pd.Series(daily.values, daily.dates)


def warnings_of(record):
    return " ".join(record.source.warnings)


def assert_same(one, other):
    assert one.forcing.last == other.forcing.last
    assert one.forcing.series.keys() == other.forcing.series.keys()
    for name, series in one.forcing.series.items():
        np.testing.assert_allclose(series, other.forcing.series[name], atol=1e-9)
    pd.testing.assert_series_equal(heads_of(one), heads_of(other))
