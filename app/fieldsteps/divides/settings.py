"""The settings of divide clustering."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from fieldsteps.divides.engine.limits import MOST_CLUSTERS, MOST_EPOCHS, MOST_NEURONS
from fieldsteps.settings import (
    DecimalMark,
    Encoding,
    FormatFile,
    MissingValues,
    Names,
    SavedModel,
    Settings,
    Table,
    Whole,
)


class DivideSettings(Settings):
    """How to cluster divides. Hydrofabric files need none of these."""

    main = ("clusters", "features", "exclude", "id_column", "model", "gauges", "crosswalk")
    artifacts = (
        "profiles.csv",
        "scores.csv",
        "typical_divides.csv",
        "columns.csv",
        "catchment_groups.csv",
        "model.npz",
        "formulation_assignment.csv",
        "realization.json",
        "held_out_parameters.csv",
        "pairs.csv",
        "skill.csv",
        "cluster_gauges.csv",
        "gauges_to_calibrate.csv",
    )

    clusters: Whole | None = Field(
        default=None,
        ge=2,
        le=MOST_CLUSTERS,
        title="Clusters",
        description="The number of clusters, k. If empty, the elbow picks it.",
    )
    algorithm: Literal["kmeans", "birch", "gmm"] | None = Field(
        default=None,
        title="Algorithm",
        description="What groups the neurons: k-means, Birch or a Gaussian mixture. If empty, "
        "k-means, or what the saved model used.",
    )
    max_clusters: Whole = Field(
        default=30,
        ge=2,
        le=100,
        title="Largest k to score",
        description="The sweep scores every k from 2 to this, or fewer in a small basin.",
    )
    components: Whole = Field(
        default=20,
        ge=1,
        le=200,
        title="Principal components",
        description="How many principal components to keep, if the attributes have that many.",
    )
    neurons: Whole | None = Field(
        default=None,
        ge=4,
        le=MOST_NEURONS,
        title="Neurons",
        description="The size of the map, rounded up to fill a grid. If empty, just over 5√n for "
        "n divides, rising to 10,000 at half a million.",
    )
    epochs: Whole | None = Field(
        default=None,
        ge=1,
        le=MOST_EPOCHS,
        title="Epochs",
        description="How long to train the map. If empty, up to 115 epochs, or 20 with somoclu.",
    )
    som_engine: Literal["native", "somoclu"] = Field(
        default="native",
        title="Map engine",
        description="What trains the map. somoclu is far slower and is installed separately.",
    )
    features: Names = Field(
        default=[],
        title="Features",
        description="The only columns to cluster on; * stands for any text. If empty, every "
        "attribute, but no ids, coordinates, model scores or flow signatures.",
    )
    exclude: Names = Field(
        default=[],
        title="Excluded columns",
        description="Columns not to cluster on; * stands for any text.",
    )
    class_columns: Names = Field(
        default=[],
        title="Class columns",
        description="Columns whose numbers are class codes, besides known ones such as ISLTYP.",
    )
    id_column: str | None = Field(
        default=None,
        title="Id column",
        description="The column that names each divide, if not divide_id, div_id, id or the like. "
        "With none, rows are numbered.",
    )
    seed: Whole = Field(
        default=0,
        ge=0,
        title="Seed",
        description="Equal input, settings and seed give equal clusters.",
    )
    model: SavedModel = Field(
        default=None,
        title="Saved model",
        description="The model.npz of an earlier run. Divides get its clusters and, without "
        "gauges, its donors' estimates. Set clusters or algorithm as well to cut its map anew.",
    )
    gauges: Table = Field(
        default=None,
        title="Gauges",
        description="A table of model scores, calibrated parameters or flow signatures at gauges, "
        "to carry to every divide.",
    )
    parameters: Table = Field(
        default=None,
        title="Parameters",
        description="Calibrated parameters, if they are apart from the scores: a table, or a zip "
        "or folder with an ngen realization for each gauge.",
    )
    crosswalk: Table = Field(
        default=None,
        title="Crosswalk",
        description="A table of the divides that each gauge drains, or of its outlet. If empty, "
        "basins are traced up the hydrofabric, or a gauge is the row with its id.",
    )
    realization: Path | None = Field(
        default=None,
        title="Realization",
        description="An ngen realization to use as a template. realization.json then gives "
        "every divide its formulation and parameters.",
    )
    score_column: str | None = Field(
        default=None,
        title="Score column",
        description="The gauges' score, or each model's; * stands for any text. If empty, KGE, "
        "NSE or NNSE. Give none if the gauges have no score.",
    )
    score_kind: Literal["efficiency", "1-efficiency", "error"] | None = Field(
        default=None,
        title="Kind of score",
        description="What the score is, if its name does not say: like KGE, like 1 − KGE, or an "
        "error like RMSE.",
    )
    min_score: float | None = Field(
        default=None,
        le=1,
        title="Least score",
        description="The least KGE or NSE of a donor. If empty, 0.2, and no more than 0.2 below "
        "the median.",
    )
    decimal_mark: DecimalMark = None
    encoding: Encoding = None
    missing_values: MissingValues = Field(default=[])
    format: FormatFile = None
