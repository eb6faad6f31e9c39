"""Each fix's bird, and the checks that one name is one bird."""

from collections.abc import Hashable
from dataclasses import replace

import numpy as np
import pandas as pd

from fieldsteps.arrays import Times
from fieldsteps.avian.inputs.roles import TRACKS, holds_names
from fieldsteps.avian.settings import AvianSettings
from fieldsteps.errors import InputError
from fieldsteps.files.cells import has_values
from fieldsteps.files.formats import built_in, stated_by
from fieldsteps.files.labels import NO_NAME, Labels, one_label, text_labels
from fieldsteps.files.layout import USUAL_NAME, Choice
from fieldsteps.files.numbers import holds_numbers
from fieldsteps.files.source import Source
from fieldsteps.files.values import read_labels

#: The value of ``track_column`` that makes each file a bird.
EACH_FILE = "file"
#: A day's download may have one fix of each bird, but hardly of more birds than this.
_MOST_LONE_FIXES = 200
NAME_IN_FORMAT = 'in the setting format, as in files = "ada_*.csv" and bird = { name = "Ada" }'


def _usual_names() -> list[tuple[str, ...]]:
    """Those of animals, those of tracks and tags, and the vague ones."""
    return [terms.column for terms in built_in(TRACKS.field)[-1].roles["bird"]]


def with_bird_stated(source: Source, settings: AvianSettings) -> Source:
    """The R app follows a file's tracks. Our rules follow its animals, if it names both."""
    animals, tracks, _ = _usual_names()
    stated = dict(source.stated)
    if settings.rules == "r-app":
        for name in source.named("track_id"):
            stated.setdefault("bird", name)
    elif stated.get("bird") in source.named(*tracks):
        names = source.named(*animals, "individual-local-identifier")
        if any(has_values(source.column(name)) for name in names):
            del stated["bird"]
    return replace(source, stated=stated)


def read_birds(source: Source, times: Times) -> Labels:
    choice = next((choice for choice in source.layout.choices if choice.role == "bird"), None)
    if choice is None or not choice.columns:
        return one_label(choice.terms.name if choice else None, len(source))
    birds = read_labels(source, choice)
    require_filled(source, birds)
    if choice.how == USUAL_NAME:
        _require_best_column(source, choice, birds, times)
    return birds


def filled_down(source: Source) -> Source:
    """Give each bird's name to the empty cells below it, if a format asks for that."""
    name = source.layout.column("bird")
    if name is None or not stated_by(source.layout.own, "fill_down"):
        return source
    frame = source.table.copy(deep=False)
    frame[name] = frame[name].mask(text_labels(frame[name], frozenset({""})).codes < 0).ffill()
    return replace(source, frame=frame)


def require_filled(source: Source, birds: Labels) -> None:
    """Merged cells leave a name on only the first of its rows. So may tags that are on no bird."""
    is_named = birds.codes >= 0
    is_sparse = 0 < 2 * is_named.sum() <= len(is_named)
    if not is_sparse or stated_by(source.layout.own, "fill_down") is not None:
        return
    if not (is_named[1:] & (np.diff(birds.codes) == 0)).any():
        raise InputError(
            f"Column {source.layout.column('bird')!r} of {source.name} has each name above empty "
            "cells, as merged cells do. If the name holds for those rows too, give fill_down = "
            "true in the setting format. If they are of no bird, give fill_down = false."
        )


def _require_best_column(source: Source, choice: Choice, birds: Labels, times: Times) -> None:
    """Stop if the column seems to hold row numbers, or species while another could be the bird."""
    animals, tracks, vague = _usual_names()
    [chosen, *_] = choice.columns
    others = [name for name in source.named(*tracks, *vague) if name != chosen]
    first = source.column(chosen).iloc[:10_000]
    if holds_numbers(first) and first.is_unique:
        if others and len(first) > 3:
            raise _rivals(source, chosen, "differs in every row", others[0])
        if len(first) > _MOST_LONE_FIXES:
            raise InputError(
                f"Column {chosen!r} of {source.name} differs in every row, so it may only number "
                "them. Set track_column to the column that names the birds, or to none if all "
                "the fixes are of one bird."
            )
    rivals = source.named(*tracks)[:1] if chosen in source.named(*animals) else []
    for other in others if choice.terms.vague else rivals:
        column = source.column(other)
        if choice.terms.vague and not holds_names(column):
            continue
        finer = text_labels(column, NO_NAME)
        if _lumps(birds, finer, times):
            raise _rivals(source, chosen, "gives one name to birds tracked at one time", other)
        if rivals and (birds.codes < 0)[finer.codes >= 0].any():
            raise _rivals(source, chosen, "is empty for some tracks", other)


def _rivals(source: Source, chosen: Hashable, fault: str, other: Hashable) -> InputError:
    return InputError(
        f"In {source.name}, {chosen!r} and {other!r} could each name the bird, and {chosen!r} "
        f"{fault}. Set track_column to {other!r}, or to the one to use."
    )


def _lumps(coarse: Labels, fine: Labels, times: Times) -> bool:
    """Whether one name in ``coarse`` covers two in ``fine`` that were tracked at the same time."""
    fixes = pd.DataFrame({"coarse": coarse.codes, "fine": fine.codes, "time": times})
    fixes = fixes[np.minimum(coarse.codes, fine.codes) >= 0]
    spans = fixes.groupby(["coarse", "fine"])["time"].agg(["min", "max"]).sort_values("min")
    return bool((spans["min"] < spans.groupby("coarse")["max"].shift()).any())
