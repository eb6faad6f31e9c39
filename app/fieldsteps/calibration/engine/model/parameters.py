"""The model's parameters, and the parts of a structure that bring them in."""

from typing import NamedTuple

Range = tuple[float, float]


class Parameter(NamedTuple):
    part: str
    unit: str
    meaning: str
    #: Searches start in the plausible range and stay in the physical one.
    plausible: Range
    physical: Range
    #: The value that it has when it is not calibrated. None: it always is.
    default: float | None = None
    #: The optional part that calibrates a parameter with a default.
    freed_by: str | None = None
    logarithmic: bool = True
    #: The ranges are multiples of this scale of the record (see ``Space``).
    scale: str | None = None

    @property
    def possible(self) -> Range:
        """What the equations can take, which is as far as a user may move the bounds."""
        if self.logarithmic:
            return (0.01, 100) if self.unit == "" else (1e-12, 1e15)
        return (-1e6, 1e6) if self.physical[0] < 0 else (0, self.physical[1])


_GAIN = "m per mm/d"
# fmt: off
PARAMETERS = {
    "soil_capacity": Parameter(
        "soil", "mm", "Water that the soil can hold", (25, 500), (10, 5000)),
    "soil_conductivity": Parameter(
        "soil", "mm/d", "Drainage from a full soil", (3, 300), (0.3, 10_000)),
    "drainage_exponent": Parameter(
        "soil", "", "How sharply drainage falls as the soil dries", (1, 10), (1, 20)),
    "evaporation_exponent": Parameter(
        "soil", "", "How sharply evaporation falls as the soil dries", (0.5, 2), (0.3, 10),
        1, "crop"),
    "evaporation_factor": Parameter(
        "soil", "", "Multiplies potential evaporation", (0.6, 1.6), (0.3, 3), 1, "crop"),
    "runoff_exponent": Parameter(
        "soil", "", "How sharply infiltration falls as the soil fills", (0, 2), (0, 5),
        1, logarithmic=False),
    "runoff_onset": Parameter(
        "soil", "", "Share of the capacity below which all rain soaks in", (0, 0.9), (0, 0.99),
        0, "runoff", logarithmic=False),
    "infiltration_limit": Parameter(
        "soil", "mm/d", "Rain above this runs off", (10, 100), (1, 1e6), 1e6),
    "interflow_share": Parameter(
        "soil", "", "Share of drainage that never reaches the aquifer", (0, 0.9), (0, 0.99),
        0, logarithmic=False),
    "initial_wetness": Parameter(
        "soil", "", "First storage, as a multiple of the steady one", (0, 2), (0, 10),
        1, logarithmic=False),
    "bypass_share": Parameter(
        "soil", "", "Share of rain that passes the soil at once", (0, 0.3), (0, 0.9),
        0, "bypass", logarithmic=False),
    "runoff_recharge_share": Parameter(
        "soil", "", "Share of runoff that reaches the aquifer", (0, 1), (0, 1),
        0, "runoff", logarithmic=False),
    "deep_capacity": Parameter(
        "deep", "mm", "Water that the deep layer can hold", (25, 500), (10, 2000)),
    "deep_conductivity": Parameter(
        "deep", "mm/d", "Drainage from a full deep layer", (3, 300), (0.3, 10_000)),
    "deep_exponent": Parameter(
        "deep", "", "How sharply deep drainage falls", (1, 5), (1, 20)),
    "melt_rate": Parameter(
        "snow", "mm/°C/d", "Snowmelt for each degree of warmth", (1, 6), (0.3, 20)),
    "melt_temperature": Parameter(
        "snow", "°C", "Divides snow from rain, and frost from thaw", (-2, 2), (-5, 5),
        logarithmic=False),
    "melt_spread": Parameter(
        "snow", "°C", "Temperatures lie within this of the daily mean", (1, 5), (0, 10),
        logarithmic=False),
    "snow_factor": Parameter(
        "snow", "", "Multiplies snowfall, which gauges catch poorly", (0.7, 1.5), (0.3, 3),
        1, "undercatch"),
    "sun_melt": Parameter(
        "snow", "mm/mm", "Further melt for each mm of potential evaporation", (0, 4), (0, 15),
        logarithmic=False),
    "aquifer_time": Parameter(
        "drain", "d", "Time for stored groundwater to seep away", (20, 400), (2, 3000)),
    "drain_onset": Parameter(
        "drain", "mm/d", "Steady recharge that would just reach the drains", (-1.5, 2), (-8, 10),
        logarithmic=False),
    "drain_time": Parameter(
        "drain", "d", "Time for water above the drains to leave", (2, 50), (0.5, 1000)),
    "uptake_share": Parameter(
        "drain", "", "Share of unmet evaporation that groundwater supplies", (0, 1), (0, 3),
        logarithmic=False),
    "recharge_gain": Parameter(
        "", _GAIN, "Rise in head under steady recharge", (0.2, 8), (1e-3, 300), scale="head"),
    "recharge_time": Parameter(
        "", "d", "Mean delay of the response to recharge", (2, 300), (0.2, 5000)),
    "recharge_shape": Parameter(
        "", "", "1 responds at once and decays; more delays the peak", (0.6, 3), (0.1, 10)),
    "slow_gain": Parameter(
        "slow", _GAIN, "Further rise under steady recharge", (0.1, 4), (1e-3, 300), scale="head"),
    "slow_time": Parameter(
        "slow", "d", "Mean delay of the slow response", (150, 1500), (30, 3000)),
    "evaporation_gain": Parameter(
        "evaporation", _GAIN, "Fall in head under steady unmet evaporation", (0.1, 4),
        (1e-3, 300), scale="head"),
    "evaporation_time": Parameter(
        "evaporation", "d", "Mean delay of the response to evaporation", (5, 300), (0.2, 1000)),
    "evaporation_shape": Parameter(
        "evaporation", "", "Shape of the response to evaporation", (0.6, 3), (0.1, 10)),
    "river_gain": Parameter(
        "river", "m/m", "Rise in head for a lasting rise in stage", (0.2, 2), (1e-3, 30),
        scale="head per river"),
    "river_instant_share": Parameter(
        "river", "", "Share of that rise that comes the same day", (0, 0.6), (0, 1),
        logarithmic=False),
    "river_time": Parameter(
        "river", "d", "Mean delay of the rest", (2, 100), (0.2, 2000)),
    "river_shape": Parameter(
        "river", "", "Shape of the delayed response", (0.5, 2), (0.1, 10)),
    "transmissivity": Parameter(
        "pumping", "m²/d", "Transmissivity of the pumped aquifer", (0.1, 10), (1e-3, 1e4),
        scale="pumping per head"),
    "pumping_time": Parameter(
        "pumping", "d", "Time for drawdown to arrive: r²S/4T", (0.1, 100), (1e-4, 3000)),
    "leakage_time": Parameter(
        "hantush", "d", "Time for leakage to halt drawdown: cS", (10, 2000), (0.5, 20_000)),
    "threshold_height": Parameter(
        "threshold", "m", "Where the response bends, above its mean", (-1.5, 1.5), (-6, 6),
        logarithmic=False, scale="head"),
    "threshold_ratio": Parameter(
        "threshold", "", "Response above the threshold over that below", (0.1, 3), (0.02, 8)),
    "threshold_width": Parameter(
        "threshold", "m", "Height over which it bends", (0.1, 1), (0.03, 3), scale="head"),
    "noise_time": Parameter(
        "noise", "d", "Time for a residual to fade", (3, 300), (0.1, 7000)),
}
# fmt: on
