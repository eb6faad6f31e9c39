"""Scripts that a page carries inside it, so that it works offline."""

import base64
import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

from markupsafe import Markup

_ROOT = Path(__file__).parent.parent
#: EOX lets anyone show this mosaic without a key, given this credit. Later years' are restricted.
SATELLITE: dict[str, Any] = {
    "name": "Satellite",
    "address": "https://tiles.maps.eox.at/wmts/1.0.0/s2cloudless_3857/default/g/{z}/{y}/{x}.jpg",
    "credit": "EOxCloudless https://cloudless.eox.at by EOX IT Services GmbH (Contains modified "
    "Copernicus Sentinel data 2016 &amp; 2017)",
    "maxNativeZoom": 14,
}
SATELLITE_HOST = "https://tiles.maps.eox.at"


class Library(NamedTuple):
    script: Markup
    style: Markup
    licence: Markup


def leaflet() -> Library:
    """What a page needs to draw a map."""
    script, style = (
        library_file("xstatic.pkg.leaflet", f"data/leaflet.{x}") for x in ["js", "css"]
    )
    return Library(script, style, own_file("report/leaflet-licence.txt"))


@cache
def library_file(package: str, path: str) -> Markup:
    """A script or style sheet that an installed package ships. The package is not imported."""
    spec = find_spec(package)
    if spec is None or not spec.submodule_search_locations:
        raise ModuleNotFoundError(f"The report needs the package {package}.", name=package)
    return _embeddable(Path(next(iter(spec.submodule_search_locations)), path))


def own_file(path: str) -> Markup:
    """One of our scripts, named from the package's root."""
    return _embeddable(_ROOT / path)


@cache
def permission(script: str) -> str:
    """What a content security policy needs to let this one script run."""
    return f"'sha256-{base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()}'"


def _embeddable(path: Path) -> Markup:
    text = re.sub(r"(?m)^//# sourceMappingURL=.*", "", path.read_text("utf-8"))
    return Markup(re.sub(r"(?i)<(?=/script|!--)", r"\\x3C", text))
