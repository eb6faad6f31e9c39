"""The calibration app's settings."""

import json
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, field_validator, model_validator

from fieldsteps.calibration.engine.model.parameters import PARAMETERS
from fieldsteps.calibration.engine.model.structure import parse_structure, structure_name
from fieldsteps.settings import (
    DateOrder,
    Encoding,
    Instant,
    MissingValues,
    Names,
    Settings,
    TimeZone,
    Whole,
)

DepthUnit = Literal["auto", "mm", "0.1mm", "cm", "m", "in"]
LengthUnit = Literal["auto", "m", "cm", "mm", "ft"]


def _column(title: str, holds: str, optional: bool = False) -> Any:
    ending = " The word none leaves it out." if optional else ""
    return Field(
        default=None,
        title=f"{title} column",
        description=f"{holds}, if its name is unusual.{ending}",
    )


def _unit(title: str, measures: str) -> Any:
    return Field(
        default="auto",
        title=f"{title} unit",
        description=f"The unit of {measures}. auto reads it from the column's name and values.",
    )


class CalibrationSettings(Settings):
    """How to fit a groundwater model to a hydrograph, or which saved model to run."""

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
        description="Complexes for each parameter.",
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
        description="auto averages the structures that cross-validate best. Or name one, such as "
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
    temperature_column: str | None = _column("Temperature", "Mean air temperature in °C", True)
    river_column: str | None = _column("River", "River stage", True)
    pumping_column: str | None = _column("Pumping", "Extraction in m³/d", True)
    head_unit: LengthUnit = _unit("Head", "the heads, and of the columns added")
    rain_unit: DepthUnit = _unit("Rain", "a day's rain")
    evaporation_unit: DepthUnit = _unit("Evaporation", "a day's evaporation")
    date_order: DateOrder = None
    time_zone: TimeZone = None
    encoding: Encoding = None
    missing_values: MissingValues = Field(default=[])
    pumping_distance: Annotated[float, Field(gt=0)] | None = Field(
        default=None,
        title="Distance to the pumped bore",
        description="In metres. With it, storativity is reported and kept between 0.000001 and 1.",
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
    model: Path | None = Field(
        default=None,
        title="Saved model",
        description="The model.json of an earlier run, to simulate with instead of calibrating.",
    )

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
    def _possible_wishes(cls, wishes: Any) -> Any:
        if isinstance(wishes, str):
            wishes = json.loads(wishes or "null")
        for name, wish in wishes.items() if isinstance(wishes, dict) else ():
            _require_parameter(name)
            ends = list(wish) if isinstance(wish, list | tuple) else [wish]
            if len(ends) > 2 or not ends or not all(isinstance(x, int | float) for x in ends):
                raise ValueError(f"{name} must be a number or a pair [low, high]")
            if len(ends) == 2 and not ends[0] < ends[1]:
                raise ValueError(f"the low bound of {name} must be below its high bound")
            least, most = PARAMETERS[name].possible
            if not least <= ends[0] <= ends[-1] <= most:
                raise ValueError(f"{name} must lie between {least:g} and {most:g}")
        return wishes or {}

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
        return self


def _require_parameter(name: str) -> None:
    if name not in PARAMETERS:
        nearest = get_close_matches(str(name), PARAMETERS, n=1, cutoff=0)
        raise ValueError(f"there is no parameter {name!r} (the nearest is {nearest[0]})")
