"""R's ``.rds`` files, parsed by rdata with short cuts for the columns that it is slow on.

rdata makes several objects for each point and each text, at a third of a millisecond a row.
"""

import bz2
import gzip
import io
import lzma
import struct
import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from rdata.parser import DEFAULT_ALTREP_MAP, CharFlags, RObject, RObjectType, parse_data
from rdata.parser._xdr import ParserXDR

from fieldsteps.errors import InputError

_UNPACKERS: dict[bytes, Any] = {b"\x1f\x8b": gzip, b"BZ": bz2, b"\xfd7": lzma}
_TWO_INTEGERS = struct.Struct(">ii")


def parse_rds(path: Path) -> RObject:
    """The file's object. In a list of points, one element may hold several rows of coordinates."""
    data = path.read_bytes()
    try:
        if data[:2] in _UNPACKERS:
            data = _UNPACKERS[data[:2]].decompress(data)
        if data.startswith(b"X\n"):  # what saveRDS writes unless told otherwise
            return _Parser(data[2:]).parse_all().object
        with warnings.catch_warnings(action="ignore"):
            return parse_data(data, extension=".rds").object
    except MemoryError:
        raise
    except Exception:  # rdata has no error of its own
        raise InputError("it is damaged, cut short or not an .rds file") from None


def attributes(thing: RObject) -> dict[str, RObject]:
    found, pair = {}, thing.attributes
    while pair is not None and pair.info.type is RObjectType.LIST and pair.tag is not None:
        name = (pair.tag.referenced_object or pair.tag).value
        found[name.value.decode()], pair = pair.value
    return found


def texts(thing: RObject | None) -> list[Any]:
    """A character vector, with None for NA. One that is absent is empty."""
    if thing is None or thing.info.type is not RObjectType.STR:
        return []
    distinct = {id(cell): cell for cell in thing.value}
    decoded = {key: _decoded(cell) for key, cell in distinct.items()}
    return [decoded[id(cell)] for cell in thing.value]


def classes(thing: RObject) -> list[str]:
    return texts(attributes(thing).get("class"))


def members(thing: RObject) -> dict[str, RObject]:
    """A list's elements, by name."""
    return dict(zip(texts(attributes(thing).get("names")), thing.value, strict=False))


def _decoded(cell: RObject) -> str | None:
    encoding = "cp1252" if cell.info.gp & CharFlags.LATIN1 else "utf-8"
    return None if cell.value is None else cell.value.decode(encoding, "replace")


class _Parser(ParserXDR):
    def __init__(self, data: bytes) -> None:
        super().__init__(
            memoryview(b""), expand_altrep=True, altrep_constructor_dict=DEFAULT_ALTREP_MAP
        )
        self.data, self.file = data, io.BytesIO(data)  # given bytes, it makes no copy

    def _parse_vector_value(self, reference_list: Any, bytecode_rep_list: Any = None) -> Any:
        elements: list[RObject] = []
        left = self.parse_int()
        if left > 0 and self.data[self.file.tell() + 3] == RObjectType.CHAR.value:
            return self._parse_texts(left)
        while left > 0:
            start, known = self.file.tell(), len(reference_list)
            element = self.parse_R_object(reference_list, bytecode_rep_list)
            is_point = element.info.type is RObjectType.REAL and "POINT" in classes(element)
            if is_point and len(reference_list) == known:
                element = replace(element, value=self._parse_run(start, len(element.value), left))
                left -= len(element.value) - 1
            elements.append(element)
            left -= 1
        return elements

    def _parse_texts(self, count: int) -> list[RObject]:
        """Equal texts share one object."""
        cells, start = [], self.file.tell()
        seen: dict[bytes, RObject] = {}
        for _ in range(count):
            end = start + 8 + max(_TWO_INTEGERS.unpack_from(self.data, start)[1], 0)
            cell = seen.get(raw := self.data[start:end])
            if cell is None:
                self.file.seek(start)
                cell = seen[raw] = self.parse_R_object()
            cells.append(cell)
            start = end
        self.file.seek(start)
        return cells

    def _parse_run(self, start: int, dimensions: int, most: int) -> np.ndarray:
        """The point just parsed, and all after it that differ only in their coordinates."""
        size, numbers = self.file.tell() - start, slice(8, 8 + 8 * dimensions)
        most = min(most, (len(self.data) - start) // size)
        records = np.frombuffer(self.data, np.uint8, most * size, start).reshape(most, size)
        count = 1
        while count < most:  # doubling, so that a short run costs little
            differs = records[count : 2 * count] != records[0]
            differs[:, numbers] = False
            is_other = differs.any(axis=1)
            count += int(is_other.argmax()) if is_other.any() else len(is_other)
            if is_other.any():
                break
        self.file.seek(start + count * size)
        return records[:count, numbers].copy().view(">f8").astype(np.float64)
