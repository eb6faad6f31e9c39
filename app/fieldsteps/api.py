"""The Python interface: ``run``, and a function for each app that returns only its table."""

from collections.abc import Mapping
from functools import partial
from os import PathLike
from pathlib import Path
from typing import Any

import pandas as pd

from fieldsteps.errors import InputError, did_you_mean, listing
from fieldsteps.files.destinations import Destinations
from fieldsteps.files.tracks.collection import trusting
from fieldsteps.outcome import Outcome, PathName, as_path
from fieldsteps.runners.apps import APPS
from fieldsteps.runners.fields import gather_settings
from fieldsteps.runners.job import run_job
from fieldsteps.runners.python_inputs import Inputs, as_tables
from fieldsteps.settings import Settings

GivenSettings = Settings | Mapping[str, Any] | PathName | None


def run(
    app: str,
    inputs: Inputs,
    settings: GivenSettings = None,
    *,
    output: PathName | None = None,
    artifacts: PathName | None = None,
    trust_pickle: bool = False,
    **named_settings: Any,
) -> Outcome:
    """Run an app as its command does, and return all that it found.

    Parameters
    ----------
    app
        ``"avian"``, ``"divides"`` or ``"calibrate"``.
    inputs
        A file's path, a pandas or polars frame, a Series, a mapping of names to these, or a list.
        Several inputs are combined as the command combines files. A Series is a table of one
        column with its index. A key names the column of a Series or of a one-column frame, and
        names a wider frame as a file's name would.
    settings
        A mapping, the app's settings model, or the path of a JSON file.
    output
        Where to write the annotated table: ``.csv``, ``.csv.gz``, ``.parquet`` or ``.gpkg``.
    artifacts
        A folder for the report and the other artifacts. ``save`` can write them later instead.
    trust_pickle
        Whether to load a pickled input, which runs whatever code it holds.
    **named_settings
        Single settings, which override ``settings``. ``model`` and ``previous`` also take the
        result of an earlier run.

    Raises
    ------
    fieldsteps.InputError
        For bad input or settings.

    Examples
    --------
    >>> fit = run("calibrate", "data/bore.csv", structure="soil")
    >>> list(fit.tables)
    ['simulation', 'parameters', 'contributions', 'recharge']
    >>> ahead = run("calibrate", "data/weather_ensemble.csv", model=fit)
    >>> ahead.tables["forecast"].columns[:4].tolist()
    ['date', 'head_p05', 'head_p25', 'head_p50']
    """
    if not isinstance(app, str):
        raise InputError(f"The first argument is the app's name: {listing(APPS)}.")
    if app not in APPS:
        raise InputError(f"There is no app {app!r}. {did_you_mean(app, APPS)}")
    chosen = gather_settings(APPS[app].settings, settings, named_settings)
    tables = as_tables(inputs)
    paths = [table for table in tables if isinstance(table, Path)]
    reads = [*paths, Path(settings)] if isinstance(settings, str | PathLike) else paths
    destinations = Destinations(chosen, reads, as_path(output), as_path(artifacts))
    with trusting(paths if trust_pickle else []):
        outcome = run_job(APPS[app], partial(APPS[app].read, tables), destinations)
    outcome.announce()
    return outcome


def cluster_avian(
    frame: Inputs, settings: GivenSettings = None, artifacts: PathName | None = None
) -> pd.DataFrame:
    """Find where tracked birds gather, and which of those sites to visit first.

    Fixes in a rolling window are grouped by complete linkage, so that no two of a group are more
    than ``d`` metres apart. A group continues the cluster whose centre is within ``match_thresh``
    metres.

    Parameters
    ----------
    frame
        One or more tables, as :func:`run` takes them. Each row is a fix: a bird, a time (UTC unless
        a zone is given) and a position (degrees, unless ``crs`` or a geometry says otherwise).
    settings
        An :class:`AvianSettings` or a mapping of its names. Distances are in metres, periods in
        days and ``travelcut`` in km/h.
    artifacts
        A folder for the report, the ranked sites and the birds' status.

    Returns
    -------
    pandas.DataFrame
        The table with ``clust_id`` and ``site_rank``, which are missing for a fix in no cluster,
        with the ``bird_status`` that each row's bird has now, and with ``behav`` if that was
        inferred.

    References
    ----------
    The clustering follows the MoveApps app Avian Cluster Detection, an R app by dmpstats.

    Examples
    --------
    >>> fixes = pd.DataFrame(
    ...     {
    ...         "track_id": "V1",
    ...         "timestamp": pd.date_range("2024-05-01", periods=4, freq="3D"),
    ...         "lon": [16.0, 16.001, 16.0, 16.2],
    ...         "lat": [-19.0, -19.0, -19.001, -19.0],
    ...     }
    ... )
    >>> cluster_avian(fixes, {"behavsystem": False})["clust_id"].fillna("").tolist()
    ['A.1', 'A.1', 'A.1', '']
    """
    return run("avian", frame, settings, artifacts=artifacts).frame


def cluster_divides(
    frame: Inputs, settings: GivenSettings = None, artifacts: PathName | None = None
) -> pd.DataFrame:
    """Group catchments by their attributes, through a self-organizing map.

    The attributes are scaled and reduced to principal components, a map is trained on those, and
    its neurons are clustered (Vesanto and Alhoniemi, 2000).

    Parameters
    ----------
    frame
        One or more tables, as :func:`run` takes them, with a row for each divide: hydrofabric
        attributes as published, or any others. Aspect is in degrees; the rest may have any unit.
    settings : DivideSettings or mapping, optional
        Hydrofabric tables need none.
    artifacts : folder, optional
        Where to write the report, the tables and the model.

    Returns
    -------
    pandas.DataFrame
        A copy of the table with these columns added:

        - ``cluster``: 1 to k, largest first; empty if the divide has too few attributes;
        - ``bmu_x``, ``bmu_y``: the column and row of its best matching unit, from 0;
        - ``cluster_note``: why it has no cluster, or what to know about the one it has;
        - ``unfamiliar``, with a saved model: whether it is unlike anything in training;
        - with ``gauges``: ``donor``, ``formulation``, ``unlike_donors`` and, for each parameter or
          signature, ``NAME_estimate`` with its 90% range from ``NAME_lower`` to ``NAME_upper``.

    Raises
    ------
    fieldsteps.InputError
        For bad input or settings.

    References
    ----------
    Vesanto, J. and Alhoniemi, E. (2000). Clustering of the self-organizing map. IEEE Transactions
    on Neural Networks 11(3), 586–600.

    Examples
    --------
    >>> import pandas as pd
    >>> rain = [500, 520, 540, 560, 580, 600, 1900, 1950, 2000, 2050]
    >>> table = pd.DataFrame({"divide_id": range(101, 111), "rain": rain})
    >>> cluster_divides(table, {"clusters": 2}).cluster.tolist()
    [1, 1, 1, 1, 1, 1, 2, 2, 2, 2]
    """
    return run("divides", frame, settings, artifacts=artifacts).frame


def calibrate(
    frame: Inputs, settings: GivenSettings = None, artifacts: PathName | None = None
) -> pd.DataFrame:
    """Fit a groundwater time-series model to a bore's heads, or run a saved one.

    The model is the transfer-function noise model of Peterson and Western [1]_.

    Parameters
    ----------
    frame
        One or more tables, as :func:`run` takes them. Each has a time (a column or the index).
        Together they hold heads in m (empty where none was read), and daily rain and potential
        evaporation in mm. Air temperature (°C), river stage (m) and pumping (m³/d) are used if
        they are there. A header or a setting may give other units.
    settings : CalibrationSettings or mapping, optional
        With ``model`` nothing is fitted, and heads are optional. With ``bore_column`` the tables
        hold a network of bores.
    artifacts : path, optional
        A folder for the report, the saved model, the contributions and the forecast.

    Returns
    -------
    DataFrame
        The table with, in the unit of its heads: ``head_sim``; the 95% band ``head_lower`` to
        ``head_upper``; ``residual`` (observed less simulated); and ``head_filled``, the readings
        with their gaps filled. ``outlier`` flags spikes, and with a saved model ``outside_band``
        flags the heads that the band misses.

    References
    ----------
    .. [1] Peterson, T. J. and Western, A. W. (2014). Nonlinear time-series modeling of unconfined
       groundwater head. Water Resources Research 50, doi:10.1002/2013WR014800.

    Examples
    --------
    >>> fitted = calibrate("data/bore.csv", {"structure": "soil"})
    >>> bool(fitted["residual"].abs().mean() < 0.2)
    True
    """
    return run("calibrate", frame, settings, artifacts=artifacts).frame
