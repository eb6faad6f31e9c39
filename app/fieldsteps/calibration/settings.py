"""The calibration app's settings."""

import json
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.structure import parse_structure, structure_name
from fieldsteps.errors import did_you_mean
from fieldsteps.settings import (
    DateOrder,
    DecimalMark,
    Encoding,
    FormatFile,
    Instant,
    MissingValues,
    Names,
    SavedModel,
    Settings,
    Table,
    TimeZone,
    Whole,
)

DepthUnit = Literal["auto", "mm", "0.1mm", "cm", "m", "in"]
EvaporationUnit = Literal[DepthUnit, "mm/d", "mm/month"]
LengthUnit = Literal["auto", "m", "cm", "mm", "ft"]
TemperatureUnit = Literal["auto", "C", "0.1C", "F", "K"]
_Rate = Literal["m3/d", "m3/h", "m3/s", "L/s", "L/min", "ML/d", "gpm", "Mgal/d", "ft3/s"]
_Total = Literal["m3/month", "m3/year", "m3", "ML", "gal", "acre-ft"]
PumpingUnit = Literal["auto", _Rate, _Total]
Metres = Annotated[float, Field(gt=0)]


def _column(title: str, holds: str, optional: bool = False) -> Any:
    ending = " none leaves it out." if optional else ""
    return Field(
        default=None,
        title=f"{title} column",
        description=f"{holds}.{ending}",
    )


def _unit(title: str, meaning: str = "Overrules the header.") -> Any:
    return Field(
        default="auto",
        title=f"{title} unit",
        description=meaning,
    )


class CalibrationSettings(Settings):
    """How to fit a groundwater model to a hydrograph, or which saved model to run."""

    main = ("structure", "calibration_end", "pumps", "head_is_depth", "latitude", "model")
    artifacts = (
        "model.json",
        "parameters.csv",
        "posterior.csv",
        "simulation.csv",
        "contributions.csv",
        "recharge.csv",
        "forecast.csv",
        "scenarios.csv",
        "unit_drawdown.csv",
        "bores.csv",
        "bores.geojson",
        "model.parquet",
    )

    scheme: Literal["sp-uci", "cma-es", "dream"] = Field(
        default="sp-uci",
        title="Calibration scheme",
        description="sp-uci and cma-es find the best parameters; dream samples their posterior.",
    )
    complexes: Whole = Field(
        default=2,
        ge=1,
        le=50,
        title="SP-UCI complexes",
        description="Complexes for each parameter of a named structure. auto uses fewer.",
    )
    restarts: Whole = Field(
        default=4, ge=0, le=8, title="CMA-ES restarts", description="Each doubles the population."
    )
    generations: float = Field(
        default=2,
        gt=0,
        le=100,
        title="DREAM generations",
        description="The most to run, in units of 10,000. It stops when it has enough samples.",
    )
    max_evaluations: Whole = Field(
        default=60_000,
        ge=1000,
        le=10_000_000,
        title="Most evaluations",
        description="Model runs allowed to SP-UCI or CMA-ES in a repeat, over all structures.",
    )
    repeats: Whole = Field(
        default=1,
        ge=1,
        le=100,
        title="Repeats",
        description="Calibrations from different seeds. Agreement suggests a global optimum.",
    )
    structure: str = Field(
        default="auto",
        title="Model structure",
        description="auto averages the structures that fit best. Or name one, such as "
        "soil, linear or soil+snow+threshold.",
    )
    objective: Literal["least-squares", "noise-weighted"] = Field(
        default="least-squares",
        title="Objective",
        description="noise-weighted is HydroSight's. It can predict badly from daily heads.",
    )
    parameters: dict[str, float | tuple[float, float]] = Field(
        default_factory=dict,
        title="Fixed or bounded parameters",
        description='Values or bounds by name: {"soil_capacity": 150, "recharge_time": [10, 90]}.',
    )
    calibration_start: Instant | None = Field(
        default=None,
        title="Calibration start",
        description="Heads before this day only test the model.",
    )
    calibration_end: Instant | None = Field(
        default=None,
        title="Calibration end",
        description="Heads after this day only test the model.",
    )
    time_column: str | None = _column("Time", "The date or time")
    head_column: str | None = _column("Head", "The groundwater level above a datum")
    rain_column: str | None = _column("Rain", "Precipitation")
    evaporation_column: str | None = _column("Evaporation", "Potential evaporation")
    temperature_column: str | None = _column("Temperature", "Mean air temperature", True)
    river_column: str | None = _column("River", "River stage", True)
    pumping_column: str | None = _column("Pumping", "Extraction", True)
    member_column: str | None = _column("Member", "The member of a forecast ensemble")
    scenario_column: str | None = _column("Scenario", "The plan that a row belongs to", True)
    bore_column: str | None = _column("Bore", "The bore that a row belongs to, in a network")
    locations: Table = Field(
        default=None,
        title="Locations",
        description="A table of a network's bores, with their positions and distances to pumps.",
    )
    head_unit: LengthUnit = _unit("Head", "Also that of the columns added.")
    rain_unit: DepthUnit = _unit("Rain")
    evaporation_unit: EvaporationUnit = _unit("Evaporation")
    temperature_unit: TemperatureUnit = _unit("Temperature")
    river_unit: LengthUnit = _unit("River")
    pumping_unit: PumpingUnit = _unit(
        "Pumping", "Overrules the header. A volume is a period's total."
    )
    pumping_stamp: Literal["auto", "start", "end", "meter"] = Field(
        default="auto",
        title="Pumping dates",
        description="Whether the date of a monthly or irregular value starts or ends its period, "
        "or is when a meter's running total was read.",
    )
    late_pumps: Literal["ask", "idle", "running"] = Field(
        default="ask",
        title="Pumps before their records",
        description="Whether a pump whose record starts after the first head was idle until then, "
        "or already running as in its first recorded year.",
    )
    fill_gaps: Annotated[Whole, Field(ge=0, le=3660)] | None = Field(
        default=None,
        title="Longest gap to fill",
        description="In days of forcing. Empty: 7, in at most 5% of the days.",
    )
    head_is_depth: bool | None = Field(
        default=None,
        title="Heads are depths",
        description="The heads are depths to water, which grow as the water falls. "
        "Empty: stop if they seem to be.",
    )
    head_is_mean: bool | None = Field(
        default=None,
        title="Heads are monthly means",
        description="Each head is the mean of its date's month. Empty: by its name.",
    )
    keep_outliers: bool = Field(
        default=False,
        title="Keep outliers",
        description="Fit the flagged spikes and dry readings as levels.",
    )
    latitude: Annotated[float, Field(ge=-90, le=90)] | None = Field(
        default=None,
        title="Latitude",
        description="In degrees north. With it, absent evaporation is computed from temperature.",
    )
    date_order: DateOrder = None
    time_zone: TimeZone = None
    decimal_mark: DecimalMark = None
    encoding: Encoding = None
    missing_values: MissingValues = Field(default=[])
    format: FormatFile = None
    pumps: dict[str, Metres | None] = Field(
        default_factory=dict,
        title="Pumped bores",
        description="Each one's column or name, and its distance in metres if known: "
        "north=300, south=1200, town.",
    )
    pumping_distance: Metres | None = Field(
        default=None,
        title="Distance to the pumped bore",
        description="In metres, if there is only one. With it, storativity is reported.",
    )
    drivers: Names = Field(
        default_factory=list,
        title="Other drivers",
        description="Columns that may raise or lower the head, such as irrigation. By default, "
        "air pressure if it is there; none leaves that out.",
    )
    steps: Names = Field(
        default_factory=list,
        title="Steps",
        description="Dates on which the heads jump, as after a new survey: 2010-06-01.",
    )
    outlook: Annotated[Whole, Field(ge=1, le=60)] | None = Field(
        default=None,
        title="Outlook",
        description="Months to forecast beyond the weather, with past years as the ensemble.",
    )
    cuts: Annotated[list[Annotated[float, Field(ge=-500, le=100)]], Field(max_length=20)] = Field(
        default_factory=list,
        title="Cuts in pumping",
        description="Percentages to compare with no cut, from the last head on: 20, 50, 100.",
    )
    trigger_level: float | None = Field(
        default=None,
        title="Trigger level",
        description="In the unit of the heads. A forecast gives the chance of passing it.",
    )
    surface: Names = Field(
        default_factory=list,
        title="Response surface",
        description="The two parameters of the report's contour plot. By default, the gain and "
        "delay of recharge.",
    )
    seed: Whole = Field(
        default=0, ge=0, title="Seed", description="The same seed gives the same result."
    )
    model: SavedModel = Field(
        default=None,
        title="Saved model",
        description="The model.json of an earlier run, or a network's model.parquet, to simulate "
        "with instead of calibrating.",
    )

    @property
    def shares_out_work(self) -> bool:
        is_network = self.model is not None and self.model.name.endswith(".parquet")
        return is_network or bool(self.bore_column) or self.locations is not None

    @field_validator("scheme", "objective", mode="before")
    @classmethod
    def _any_spelling(cls, value: object) -> object:
        return value.lower().replace("_", "-") if isinstance(value, str) else value

    @field_validator("structure")
    @classmethod
    def _known_structure(cls, name: str) -> str:
        return "auto" if name.strip().lower() == "auto" else structure_name(parse_structure(name))

    @field_validator("parameters", mode="before")
    @classmethod
    def _possible_constraints(cls, constraints: Any) -> Any:
        if isinstance(constraints, str):
            constraints = json.loads(constraints or "null")
        for name, given in constraints.items() if isinstance(constraints, dict) else ():
            _require_parameter(name)
            ends = list(given) if isinstance(given, list | tuple) else [given]
            if len(ends) > 2 or not ends or not all(isinstance(x, int | float) for x in ends):
                raise ValueError(f"{name} must be a number or a pair [low, high]")
            if len(ends) == 2 and not ends[0] < ends[1]:
                raise ValueError(f"the low bound of {name} must be below its high bound")
            least, most = PARAMETERS[name].possible
            if not least <= ends[0] <= ends[-1] <= most:
                raise ValueError(f"{name} must lie between {least:g} and {most:g}")
        return constraints or {}

    @field_validator("pumps", mode="before")
    @classmethod
    def _pumps_from_text(cls, pumps: Any) -> Any:
        if isinstance(pumps, str) and pumps.lstrip().startswith("{"):
            return json.loads(pumps)
        if isinstance(pumps, str):
            entries = [entry.partition("=") for entry in pumps.split(",") if entry.strip()]
            return {name.strip(): distance.strip() or None for name, _, distance in entries}
        return dict.fromkeys(pumps) if isinstance(pumps, list | tuple) else pumps or {}

    @field_validator("cuts", mode="before")
    @classmethod
    def _cuts_from_text(cls, cuts: Any) -> Any:
        if isinstance(cuts, str):
            return cuts.strip("[] ").replace("%", " ").replace(",", " ").split()
        return [cuts] if isinstance(cuts, int | float) else cuts or []

    @field_validator("steps", mode="before")
    @classmethod
    def _steps_as_text(cls, steps: Any) -> Any:
        if isinstance(steps, list | tuple):
            return [str(step) for step in steps]
        return str(steps) if isinstance(steps, date) else steps

    @field_validator("steps")
    @classmethod
    def _steps_in_order(cls, steps: list[str]) -> list[str]:
        try:
            return sorted({datetime.fromisoformat(step).date().isoformat() for step in steps})
        except ValueError:
            raise ValueError("each step must be a date like 2010-06-01") from None

    @field_validator("surface")
    @classmethod
    def _two_parameters(cls, names: list[str]) -> list[str]:
        if names and not len(names) == len(set(names)) == 2:
            raise ValueError("it must name two parameters")
        for name in names:
            _require_parameter(name)
        return names

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        start, end = self.calibration_start, self.calibration_end
        if start and end and start >= end:
            raise ValueError("calibration_start must be before calibration_end")
        if "noise_time" in self.parameters and self.objective != "noise-weighted":
            raise ValueError("noise_time is a parameter only when objective is noise-weighted")
        if self.pumping_distance and len(self.pumps) > 1:
            raise ValueError("pumping_distance is for one bore. Give each its distance in pumps")
        return self


def _require_parameter(name: str) -> None:
    if name not in PARAMETERS:
        raise ValueError(f"there is no parameter {name!r}. {did_you_mean(name, PARAMETERS)}")
