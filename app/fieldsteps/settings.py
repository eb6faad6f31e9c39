"""What the three settings models share: validation, messages and field types."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from fieldsteps.errors import InputError


def _split_names(value: object) -> object:
    if isinstance(value, str):
        return [name.strip() for name in value.split(",") if name.strip()]
    return [] if value is None else value


def _refuse_switch(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError("it must be a whole number, not true or false")
    return value


def _refuse_number(value: object) -> object:
    # pydantic would take 2020 or "20200501" for seconds since 1970.
    if isinstance(value, date | str) and "-" in str(value)[1:]:
        return value
    raise ValueError("it must be a date like 2020-05-01 or a time like 2020-05-01T06:00:00Z")


def _in_utc(moment: datetime) -> datetime:
    if not 1 < moment.year < 9999:
        raise ValueError("its year is out of range")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


#: A list of names, which flags and MoveApps give as comma-separated text.
Names = Annotated[list[str], BeforeValidator(_split_names)]
Whole = Annotated[int, BeforeValidator(_refuse_switch)]
#: A moment in UTC. One without a zone is taken to be in UTC.
Instant = Annotated[datetime, BeforeValidator(_refuse_number), AfterValidator(_in_utc)]
DateOrder = Annotated[
    Literal["day-first", "month-first"] | None,
    Field(
        title="Date order",
        description="How to read dates like 01/02/2024. Needed only when every date fits both.",
    ),
]


class Settings(BaseModel):
    """An app's settings. Every field has a default, a ``title`` and a ``description``.

    Flags, help, ``appspec.json`` and the tables in the docs are all made from the fields. A field
    of type ``Path | None`` names a file that the app reads.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)

    def __init__(self, /, **values: Any) -> None:
        for name, field in type(self).model_fields.items():
            if field.default is None and isinstance(values.get(name), str) and not values[name]:
                values[name] = None
        try:
            super().__init__(**values)
        except ValidationError as error:
            problems = dict.fromkeys(self._explain(problem) for problem in error.errors())
            raise InputError(" ".join(problems)) from None

    @classmethod
    def parse(cls, settings: "Self | Mapping[str, Any] | None") -> Self:
        """Accept settings as a model, a mapping or nothing."""
        if isinstance(settings, cls):
            return settings
        if settings is not None and not isinstance(settings, Mapping):
            raise InputError(
                f"Settings must be a mapping or {cls.__name__}, not {type(settings).__name__}."
            )
        return cls(**{str(name): value for name, value in (settings or {}).items()})

    @classmethod
    def file_fields(cls) -> list[str]:
        """The settings that name a file."""
        return [name for name, f in cls.model_fields.items() if Path in get_args(f.annotation)]

    @classmethod
    def anchor_files(cls, values: Mapping[str, Any], folder: Path) -> dict[str, Any]:
        """Make file settings relative to ``folder``, where the settings were saved."""
        files = [
            name for name in cls.file_fields() if isinstance(values.get(name), str) and values[name]
        ]
        return {**values, **{name: folder / values[name] for name in files}}

    @classmethod
    def _explain(cls, problem: Mapping[str, Any]) -> str:
        reason = problem["msg"].removeprefix("Value error, ").rstrip(".")
        if not problem["loc"]:
            return f"{reason}."
        name = str(problem["loc"][0])
        if problem["type"] == "extra_forbidden" and len(problem["loc"]) == 1:
            nearest = get_close_matches(name.lower(), cls.model_fields, n=1, cutoff=0.4)
            hint = f"Did you mean {nearest[0]}?" if nearest else ""
            return f"There is no setting {name!r}. " + (
                hint or f"The settings are {', '.join(cls.model_fields)}."
            )
        given = "empty" if problem["input"] is None else repr(problem["input"])
        return f"Setting {name} is {given}, but {reason.replace('Input should', 'it must', 1)}."
