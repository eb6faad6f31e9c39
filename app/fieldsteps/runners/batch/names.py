"""Turning group and grid values into file names."""

import hashlib
import os
import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

_LONGEST = 40
_WINDOWS_DEVICE = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)


def file_names(values: Sequence[str]) -> list[str]:
    """A safe name for each of these distinct values, unique even where case is ignored.

    A value that had to change gets a checksum, and not a counter, so that its name is the same
    in every job and every run.

    >>> file_names(["B12", "../B12"])
    ['B12', 'B12-3e2cc8f0']
    """
    names = [_plain(value) for value in values]
    uses = Counter(map(_folded, values))
    return [
        name if name == value and uses[_folded(name)] == 1 else f"{name}-{checksum(value, 8)}"
        for name, value in zip(names, values, strict=True)
    ]


def checksum(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:digits]


def _plain(value: str) -> str:
    name = re.sub(r"[^\w.-]+", "_", value)[:_LONGEST].strip("._") or "blank"
    return f"_{name}" if _WINDOWS_DEVICE.fullmatch(name) else name


def _folded(name: str) -> str:
    return unicodedata.normalize("NFKC", name).casefold()


def relative_path(path: str | os.PathLike[str], start: str | os.PathLike[str]) -> str:
    """``path`` as seen from ``start``. On Windows, one on another drive stays absolute."""
    try:
        return os.path.relpath(path, start)
    except ValueError:
        return os.fspath(path)
