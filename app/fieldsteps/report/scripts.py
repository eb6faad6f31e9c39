"""Scripts that a page carries inside it, so that it works offline."""

import base64
import hashlib
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

from markupsafe import Markup

_ROOT = Path(__file__).parent.parent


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
