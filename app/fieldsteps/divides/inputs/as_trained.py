"""Reading a table as a saved model's own table was read."""

from collections.abc import Hashable, Sequence

import pandas as pd

from fieldsteps.divides.engine.encodings import Attribute, ClassEncoding, Encoding, NumberEncoding
from fieldsteps.divides.inputs import hydrofabric
from fieldsteps.divides.inputs.attributes import AttributeReader
from fieldsteps.errors import InputError, counted, listing
from fieldsteps.files.source import Source
from fieldsteps.threads import thread_map


def read_as_trained(source: Source, encodings: Sequence[Encoding]) -> list[Attribute]:
    """The attribute for each encoding."""
    kinds = {encoding.column: encoding.kind for encoding in encodings}
    seen = {e.column: e.extremes for e in encodings if isinstance(e, NumberEncoding)}
    found = _find_columns(source.frame, list(kinds))
    if missing := [column for column, name in found.items() if name is None]:
        raise InputError(
            f"The input is missing {counted(len(missing), 'column')} that the model needs: "
            f"{listing(missing)}. Give the same kinds of table that the model was trained on."
        )
    reader = AttributeReader(source)
    parts = thread_map(lambda c: reader.read(found[c], kinds[c], seen.get(c)), kinds)
    read = {
        column + attribute.name.removeprefix(str(found[column])): attribute
        for column, attributes in zip(kinds, parts, strict=True)
        for attribute in attributes
    }
    if unknown := [encoding.name for encoding in encodings if encoding.name not in read]:
        raise InputError(f"The model is damaged: no column gives {listing(unknown)}.")
    attributes = [read[encoding.name] for encoding in encodings]
    for encoding, attribute in zip(encodings, attributes, strict=True):
        attribute.steps.append("encoded as in training")
        if isinstance(encoding, ClassEncoding):
            encoding.recode(attribute)
    return attributes


def _find_columns(frame: pd.DataFrame, wanted: Sequence[str]) -> dict[str, Hashable | None]:
    """Each column by its name, or else by another spelling that states no other unit."""
    spare = {str(name): name for name in frame.columns}
    found = {column: spare.pop(column, None) for column in wanted}
    keys = {name: hydrofabric.matching_key(name) for name in spare}
    for column in [column for column in wanted if found[column] is None]:
        key, unit = hydrofabric.matching_key(column), hydrofabric.bracketed(column)
        for name in [name for name in spare if keys[name] == key]:
            if not unit or hydrofabric.bracketed(name) in {unit, ""}:
                found[column] = spare.pop(name)
                break
    return found
