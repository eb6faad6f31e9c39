"""The settings of avian clustering. The first nine are the R app's, with its scavengers' values."""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

from pydantic import Field, ValidationError, field_validator, model_validator

from fieldsteps.settings import (
    DateOrder,
    DecimalMark,
    Encoding,
    FormatFile,
    Instant,
    MissingValues,
    Settings,
    Table,
    TimeZone,
    Whole,
)

MOST_DAYS = 100_000
#: Up to here a straight line through the earth is within 0.03% of the distance over it.
MOST_METRES = 500_000
#: The host goes into the page's security policy, so it may hold nothing else.
TILE_ADDRESS = re.compile(
    r"(?P<host>https?://[\w.-]+(?::\d+)?)/(?:[^\s{}]|\{(?:[xyz]|-y)\})+", re.A
)
# A vulture's tag on the ground had 95% of its fixes within 68 m. A puma stays at a kill for days,
# and has no flight to leave out. benchmarks/avian_field.py tries both.
_BY_GUILD: dict[str, dict[str, Any]] = {
    "d": {"scavenger": 500, "carnivore": 100},
    "match_thresh": {"scavenger": 175, "carnivore": 35},
    "behavsystem": {"scavenger": True, "carnivore": False},
    "motionless_hours": {"scavenger": 24.0, "carnivore": 120.0},
    "motionless_metres": {"scavenger": 200.0, "carnivore": 100.0},
}
# These settings are empty by default, since MoveApps sends every default as if the user had set it.
# Once validated they always have a value.
_GUILDS_OWN: Any = None
if TYPE_CHECKING:
    _Metres = int
    _Switch = bool
    _Number = float
else:
    _Metres, _Switch, _Number = Whole | None, bool | None, float | None


class AvianSettings(Settings):
    """Settings for :func:`fieldsteps.cluster_avian`."""

    model_config = Settings.model_config | {"coerce_numbers_to_str": True}
    saved = "previous"
    main: ClassVar[tuple[str, ...]] = (
        *("guild", "as_of", "known_sites", "field_log", "previous", "d", "infer_behaviour"),
    )
    artifacts: ClassVar[tuple[str, ...]] = (
        *("clusters.csv", "clusters.geojson", "birds.csv"),
        *("sites.gpx", "sites.kml", "message.txt", "previous.parquet"),
    )

    clusterstart: Instant | None = Field(
        default=None,
        title="Start of clustering",
        description="Ignore fixes before this time (UTC). Empty: start at the first fix.",
    )
    clusterend: Instant | None = Field(
        default=None,
        title="End of clustering",
        description="Ignore fixes after this time (UTC). Empty: end at the last fix.",
    )
    clusterwindow: Whole = Field(
        default=7,
        ge=1,
        le=MOST_DAYS,
        title="Window length",
        description="Days of fixes that are clustered together.",
    )
    clusterstep: Whole = Field(
        default=1,
        ge=1,
        le=MOST_DAYS,
        title="Window step",
        description="Days by which the window moves on, at most its length.",
    )
    clustexpiration: Whole = Field(
        default=14,
        ge=1,
        le=MOST_DAYS,
        title="Cluster expiry",
        description="Days without a fix after which a cluster closes; a return starts a new one.",
    )
    d: _Metres = Field(
        default=_GUILDS_OWN,
        ge=1,
        le=MOST_METRES,
        title="Greatest width",
        description="Metres allowed between any two fixes of a group within one window. Empty: "
        "500, or 100 for carnivores.",
    )
    match_thresh: _Metres = Field(
        default=_GUILDS_OWN,
        ge=1,
        le=MOST_METRES,
        title="Matching distance",
        description="A group continues a cluster whose centre is nearer than this many metres. "
        "Empty: 175, or 35 for carnivores.",
    )
    behavsystem: _Switch = Field(
        default=_GUILDS_OWN,
        title="Use behaviour",
        description="Leave out fixes whose behav column says STravelling or Unknown. Empty: yes, "
        "or no for carnivores.",
    )
    clustercode: str | None = Field(
        default="A",
        max_length=100,
        title="ID prefix",
        description="Starts every cluster ID, as in A.12. Empty: numbers alone.",
    )
    infer_behaviour: bool | None = Field(
        default=None,
        title="Infer behaviour",
        description="Give each row without a behav one, from its speed and the sun. Empty: yes "
        "if behaviour is used, and a file has no behav column or the previous run inferred it.",
    )
    travelcut: float = Field(
        default=3.0,
        gt=0,
        title="Travelling speed",
        description="Km/h between fixes above which a bird is inferred to travel.",
    )
    as_of: Literal["now"] | Instant | None = Field(
        default=None,
        title="As of",
        description="The time (UTC) at which sites and birds are judged, or now. Empty: the last "
        "fix.",
    )
    known_sites: Table = Field(
        default=None,
        title="Known sites",
        description="Points, such as nests or feeding stations, that name and demote the sites "
        "and alarms near them.",
    )
    guild: Literal["scavenger", "carnivore"] = Field(
        default="scavenger",
        title="Guild",
        description="scavenger ranks gatherings by day. carnivore finds narrower sites, and ranks "
        "them by nights and time spent.",
    )
    motionless_hours: _Number = Field(
        default=_GUILDS_OWN,
        ge=1,
        le=24 * 365,
        title="Motionless hours",
        description="Hours at one spot that raise an alarm where no bird has slept. Empty: 24, or "
        "120 for carnivores.",
    )
    motionless_metres: _Number = Field(
        default=_GUILDS_OWN,
        ge=1,
        le=MOST_METRES,
        title="Motionless metres",
        description="The radius of that spot. Empty: 200, or 100 for carnivores.",
    )
    field_log: Table = Field(
        default=None,
        title="Field log",
        description="Dated visits and findings, each for a site, a place or a bird. A visit "
        "demotes what came before it, and acknowledges an alarm.",
    )
    patrol_area: Table = Field(
        default=None,
        title="Patrol area",
        description="Polygons. Sites outside them are left off the patrol list.",
    )
    top: Whole = Field(
        default=10,
        ge=1,
        le=1000,
        title="Number of stops",
        description="The length of the patrol list. Neighbouring sites are one stop.",
    )
    tiles: str | None = Field(
        default=None,
        title="Map tiles",
        description="Your own background for the report's map, as an address like "
        "https://example.org/{z}/{x}/{y}.png.",
    )
    rules: Literal["documented", "r-app"] = Field(
        default="documented",
        title="Rules",
        description="documented follows the R app's manual; r-app reproduces what its code does.",
    )
    previous: Table = Field(
        default=None,
        title="Previous result",
        description="An earlier run's previous.parquet or annotated output. Clusters that continue "
        "keep their IDs.",
    )
    time_column: str | None = Field(
        default=None,
        title="Time column",
        description="The time of each fix, if its name is not a usual one.",
    )
    track_column: str | None = Field(
        default=None,
        title="Track column",
        description="The column that names the bird, if it is not a usual one. file makes each "
        "file a bird, and none makes all fixes one bird.",
    )
    x_column: str | None = Field(
        default=None,
        title="X column",
        description="Longitude or easting, if its name is not a usual one.",
    )
    y_column: str | None = Field(
        default=None,
        title="Y column",
        description="Latitude or northing, if its name is not a usual one.",
    )
    crs: str | None = Field(
        default=None,
        title="Coordinate system",
        description="The system of the x and y columns, such as EPSG:32733. Not needed for "
        "longitude and latitude, or for a file that states its own.",
    )
    date_order: DateOrder = None
    time_zone: TimeZone = None
    decimal_mark: DecimalMark = None
    encoding: Encoding = None
    missing_values: MissingValues = Field(default=[])
    format: FormatFile = None

    @field_validator("crs", mode="before")
    @classmethod
    def _name_crs(cls, crs: Any) -> Any:
        return crs.to_string() if hasattr(crs, "to_wkt") else crs

    @field_validator("tiles")
    @classmethod
    def _check_tiles(cls, address: str | None) -> str | None:
        parts = ["{z}", "{x}", "y}"]
        if address and not (TILE_ADDRESS.fullmatch(address) and all(p in address for p in parts)):
            raise ValueError(
                "it must be an address like https://example.org/{z}/{x}/{y}.png, with those three "
                "in braces and nothing else"
            )
        return address

    @property
    def asks_about_now(self) -> bool:
        return self.as_of == "now"

    def infers(self, has_behav: bool) -> bool:
        """Whether behaviour is inferred for a table with, or without, a column of it."""
        if self.infer_behaviour is not None:
            return self.infer_behaviour
        # Inferred behaviour would not give the R app's labels.
        return self.behavsystem and not has_behav and self.rules != "r-app"

    def inferring(self, infers: bool) -> Self:
        """These settings, with an empty ``infer_behaviour`` decided. It stays unset."""
        if self.infer_behaviour is not None:
            return self
        decided = self.model_copy(update={"infer_behaviour": infers})
        decided.model_fields_set.discard("infer_behaviour")
        return decided

    @field_validator("as_of", mode="wrap")
    @classmethod
    def _read_as_of(cls, value: Any, parse: Callable[[Any], Any]) -> Any:
        try:
            return parse("now" if str(value).strip().lower() == "now" else value)
        except ValidationError:
            raise ValueError("it must be now, or a time like 2020-05-01T06:00:00Z") from None

    @model_validator(mode="after")
    def _fill_from_guild(self) -> Self:
        for name, values in _BY_GUILD.items():
            if getattr(self, name) is None:
                # It stays unset, so that these settings with another guild take that guild's value.
                self.__dict__[name] = values[self.guild]
                self.model_fields_set.discard(name)
        return self

    @model_validator(mode="after")
    def _check_together(self) -> Self:
        if self.clusterstep > self.clusterwindow:
            raise ValueError(
                f"clusterstep ({self.clusterstep} days) is larger than clusterwindow "
                f"({self.clusterwindow} days), which would skip fixes. Shorten the step or "
                "lengthen the window"
            )
        if self.clusterstart and self.clusterend and self.clusterstart >= self.clusterend:
            raise ValueError(
                f"clusterstart ({self.clusterstart:%Y-%m-%d %H:%M:%S}) must be before clusterend "
                f"({self.clusterend:%Y-%m-%d %H:%M:%S})"
            )
        if (self.x_column is None) != (self.y_column is None):
            raise ValueError("Set x_column and y_column together, or neither")
        if self.x_column is not None and self.x_column == self.y_column:
            raise ValueError("Set x_column and y_column to different columns")
        return self
