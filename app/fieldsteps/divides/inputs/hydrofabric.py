"""What a column's name says about it, in every layout of the hydrofabric."""

import re
from collections.abc import Hashable
from typing import NamedTuple

from fieldsteps.files.names import name_key

ID_NAMES = (
    "divide_id", "div_id", "id", "catchment_id", "cat_id", "gauge_id", "gage_id", "basin_id",
    "comid", "feature_id", "hru_id", "hybas_id", "watershed_id", "station_id", "site_id", "site_no",
    "staid", "huc12", "huc10", "huc8",
)  # fmt: skip
#: The columns that this app adds.
RESULTS = ("cluster", "bmu_x", "bmu_y", "cluster_note", "unfamiliar")
#: Pairs of columns that place a divide, best first.
COORDINATES = (
    ("centroid_x", "centroid_y"), ("lon", "lat"), ("longitude", "latitude"), ("long", "lat"),
    ("gauge_lon", "gauge_lat"), ("x", "y"), ("easting", "northing"),
)  # fmt: skip
#: Numbers that stand for "no data" in any column.
NO_DATA = (
    -999, -999.9, -999.99, -8888, -9998, -9999, -9999.9, -9999.99, -99999, -999999, -32767, -32768,
    -2147483647, -2147483648,
)  # fmt: skip
#: These can be real values too, so they stand for "no data" only far from the others.
MAYBE_NO_DATA = (-99, -99.9, -99.99, 9999, 9999.9, 99999, 999999, 32767, 65535)

_PLACE = r"(sub_?)?(basin|catchment|watershed)|divide|gau?ge|hru|site|station"
#: What pandas and GIS programs append to a name that two joined tables share.
_JOINED = r"(_(x|y|left|right|\d+))?"
_NOT_ATTRIBUTES = {
    "a result of clustering": "|".join(RESULTS),
    "an identifier": rf"(.+_)?(id|fid|gid|toid|comid|objectid|vpuid|hfid|poiid){_JOINED}|"
    rf"id_.+|id\d+|index_(left|right)|gridcode|({_PLACE})_?(no|nr|num|number)|"
    r"vpu|huc_?\d*|.*hydroseq|mainstem|levelpath.*|reachcode|gages?|index|level_0|unnamed_\d+|"
    r"(.+_)?name|" + "|".join(name.replace("_", "_?") for name in ID_NAMES),
    "a coordinate": rf"(.+_)?(lat|lon|lng|latitude|longitude|easting|northing){_JOINED}|long|"
    r"utm_?([enxy]|east|north)|[enxy]_?utm|"
    r"(dec_)?(lat|lon|lng|long)_(va|dd|deg|cen.*|ga(u)?ge|outlet|mean|wgs_?84)|"
    r"((centroid|center|centre|point|outlet|inside)_?)?[xy](_?(coord|centroid|center|centre))?|"
    r"geom|geometry|wkt|bbox",
    "part of the river network's layout": r"type|has_flowline|has_divide|(stream_?)?order|"
    r"(tot_drainage_|total_da_)?(area)?_?sqkm|length_?km|shape_(area|leng|length|(ar|le)_\d)",
}


class Meaning(NamedTuple):
    """What is known of an attribute."""

    unit: str = ""
    #: Values outside (lowest, highest] are impossible.
    possible: tuple[float, float] | None = None
    is_soil: bool = False
    is_logged: bool = False


_FRACTION = (-1e-9, 1 + 1e-6)
_MEANINGS = {
    "bexp": Meaning("", (0, 100), is_soil=True),
    "dksat": Meaning("m/s", (0, 1), is_soil=True, is_logged=True),
    "psisat": Meaning("m", (0, 100), is_soil=True, is_logged=True),
    "smcmax": Meaning("", (0, _FRACTION[1]), is_soil=True),
    "smcwlt": Meaning("", _FRACTION, is_soil=True),
    "quartz": Meaning("", _FRACTION, is_soil=True),
    "aspect": Meaning("°"),
    "slope250m": Meaning("°"),
    "zmax": Meaning("mm"),
    "max_gw_storage": Meaning("m"),
    "impervious": Meaning("%"),
}


def plain_name(name: Hashable) -> str:
    """Lower case with underscores, without a bracketed unit: ``gaugeID (text)``, ``gauge_id``."""
    bare = re.sub(r"\(.*?\)|\[.*?\]", "", str(name))
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])I[Dd]\b", "_id", bare)).strip("_").lower()


def quantity(name: Hashable) -> str:
    """A name without its statistic or soil layer: ``mode.bexp_soil_layers_stag=1`` is ``bexp``."""
    bare = re.sub(r"_time(_\d+)?(?=_|$)|_soil_layers_stag_?\d*", "", plain_name(name))
    statistic = r"(mode|mean|c_mean|circ_?mean|geom?_?mean)"
    return re.sub(rf"^{statistic}_|_{statistic}$", "", bare)


def matching_key(name: Hashable) -> str:
    """What stays the same when a column is saved by another program, or for another region."""
    return name_key(re.sub(r"(?i)_time[=.]\d*|^geom_mean\.", "", str(name)))


def bracketed(name: Hashable) -> str:
    """The unit in a name such as ``rain (mm)``, or else nothing."""
    return name_key("".join(re.findall(r"[(\[](.*?)[)\]]", str(name))).replace("%", "percent"))


def meaning(name: Hashable) -> Meaning:
    return _MEANINGS.get(quantity(name), Meaning())


def why_not_an_attribute(name: Hashable) -> str | None:
    plain = plain_name(name)
    return next((why for why, names in _NOT_ATTRIBUTES.items() if re.fullmatch(names, plain)), None)


def may_be_id(name: Hashable) -> bool:
    pattern = rf".+_id|({_PLACE})(_?(no|nr|num|number|code))?"
    return re.fullmatch(pattern, plain_name(name)) is not None


def is_aspect(name: Hashable) -> bool:
    pattern = r"((mean|avg|average|median)_?)?aspect(_?(mean|avg|average|median))?(_?deg(rees?)?)?"
    return re.fullmatch(pattern, quantity(name)) is not None


def is_class_code(name: Hashable) -> bool:
    return quantity(name) in {"isltyp", "ivgtyp"}


def may_be_class_code(name: Hashable) -> bool:
    return re.search(r"(^|_)(class|code|type|category)$", quantity(name)) is not None


def is_wetness_quantile(name: Hashable) -> bool:
    return re.fullmatch(r"twi_q\d+", plain_name(name)) is not None


def family(name: Hashable) -> str:
    """Columns of one family describe one thing: a soil's layers, a year's months, or quantiles."""
    if is_wetness_quantile(name):
        return "twi_q"
    if quantity(name).startswith("temp_delta_"):
        return "temp_delta"
    return f"{quantity(name)} layers" if "soil_layers_stag" in plain_name(name) else str(name)
