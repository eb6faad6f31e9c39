"""Time zones, as a setting or a header names them."""

import re
from collections.abc import Hashable
from datetime import UTC, timedelta, timezone, tzinfo
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

_OFFSET = r"([-+−]|_?plus_?|_?minus_?)\s?(\d{1,2}(?:\.(?:5|75)0?)?)(?:[:.]?(\d\d)|:0)?"
#: A zone as a word of a name: ``UTC_date``, ``Time GMT+02:00``, ``local_time``.
_IN_NAME = re.compile(rf"(?<![a-z])(?:(?:utc|gmt)\s?(?:{_OFFSET})?|local|lmt|lst)(?![a-z])", re.I)
#: Abbreviations such as CST and IST each stand for several zones.
ABBREVIATION = r"(?:[ECMPAH][SD]T|AK[SD]T|[CEW]ES?T|A[ECW][SD]T|NZ[SD]T|[BIJ]ST|SAST|[CEW]AT|MES?Z)"
#: What a time's name can have in brackets besides a zone: its format, its unit or its clock.
_NO_ZONE = re.compile(
    r"(?i)([\W\d_]|[ymdhs]|\bt\b|iso|ts|am|pm|unix|epoch|excel|sec\w*|hours?|gps|rtc|start|end)*"
)
#: A title or comment line that speaks of the table's zone.
_ZONE_LINE = re.compile(r"(?i)time.?zone|\btz\b|(utc|gmt).?offset|\btimes (are|in)\b")
#: One that speaks of its times, and what it may then say of their zone.
_TIME_LINE = re.compile(r"(?i)\b((date.?)?time(stamp)?|date|clock|zone)s?\b")
_OTHER_ZONE = re.compile(rf"\b(?:(?i:local)|{ABBREVIATION})\b|(?<!\S)[-+−](?!00:00)\d\d:\d\d")
#: Stands for a zone that a header hints at and does not settle.
LOCAL = "local time"


def parse_zone(text: str) -> tzinfo | None:
    """The zone that ``UTC``, ``+02:00``, ``GMT-7`` or ``Africa/Windhoek`` names, or None."""
    found = re.fullmatch(rf"(?:utc?|gmt|z|zulu)?\s?(?:{_OFFSET})?", text.strip(), re.I)
    if found is None:
        name = _regions().get(text.strip().casefold()) if "/" in text else None
        return ZoneInfo(name) if name else None
    if found[1] is None:
        return UTC if text.strip() else None
    east = timedelta(hours=float(found[2]), minutes=int(found[3] or 0))
    is_east = found[1].strip("_").lower() in ("+", "plus")
    return timezone(east if is_east else -east) if east <= timedelta(hours=14) else None


def zone_in_header(name: Hashable, notes: list[str]) -> tuple[str, tzinfo | str | None]:
    """A time column's name without its zone, and that zone: None if it has none, or ``LOCAL``.

    ``notes`` is what the header has in brackets or in a row of units.
    """
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=UTC|GMT)(?=[A-Z])", " ", str(name))
    # In lower case, such letters may be a word, unless they end the name.
    abbreviation = rf"(?<![A-Za-z]){ABBREVIATION}(?![A-Za-z])|(?<=[_. ])(?i:{ABBREVIATION})$"
    bare = re.sub(abbreviation, "", _IN_NAME.sub("", words))
    for note in notes:
        if zone := parse_zone(note):
            return bare, zone
    said = " ".join([words, *notes])
    if marks := [found[0] for found in _IN_NAME.finditer(said)]:
        return bare, next(filter(None, map(parse_zone, sorted(marks, key=len)[::-1])), LOCAL)
    is_hinted = re.search(abbreviation, said) or not all(map(_NO_ZONE.fullmatch, notes))
    return bare, LOCAL if is_hinted else None


def title_hints_at_zone(preamble: str) -> bool:
    """Whether the lines above a header give the times a zone that is not plainly UTC."""

    def hints(line: str) -> bool:
        if _ZONE_LINE.search(line):
            return bool(re.search(r"(?i)[1-9]|local", line) or not re.search(r"(?i)utc|gmt", line))
        if re.search(r"(?i)\b(utc|gmt) ?[-+−] ?[0:]*[1-9]", line):
            return True
        has_region = any(map(parse_zone, re.findall(r"[A-Z]\w+/[\w/]+", line)))
        return bool(_TIME_LINE.search(line) and (has_region or _OTHER_ZONE.search(line)))

    return any(map(hints, preamble.splitlines()))


@cache
def _regions() -> dict[str, str]:
    return {name.casefold(): name for name in available_timezones()}
