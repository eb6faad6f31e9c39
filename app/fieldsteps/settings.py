"""What the three settings models share: validation, messages and field types."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from datetime import UTC, date, datetime
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    WrapSerializer,
    WrapValidator,
)

from fieldsteps.errors import InputError, did_you_mean
from fieldsteps.files.zones import parse_zone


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


def _as_codes(value: object) -> object:
    codes = _split_names(value)
    return [str(code) for code in (codes if isinstance(codes, list | tuple) else [codes])]


def _known_encoding(name: str | None) -> str | None:
    try:
        "".encode(name or "utf-8")
    except LookupError:
        raise ValueError("it must be an encoding such as utf-8, cp1252 or cp1251") from None
    return name


def _known_zone(name: str | None) -> str | None:
    if name is not None and parse_zone(name) is None:
        raise ValueError("it must be an offset such as +02:00 or a name such as Africa/Windhoek")
    return name


def _is_frame(value: object) -> bool:
    return type(value).__module__.partition(".")[0] in ("pandas", "geopandas", "polars")


@dataclass(frozen=True, repr=False)
class SavedInMemory:
    """The file that an earlier result would save, when that result is ``model`` or ``previous``."""

    name: str
    content: bytes

    def read_bytes(self) -> bytes:
        return self.content

    def __repr__(self) -> str:
        return f"the {self.name} of an earlier result"


def _path_or_saved(value: object, as_path: Callable[[object], object]) -> object:
    return value if isinstance(value, SavedInMemory) else as_path(value)


def _path_or_frame(value: object, as_path: Callable[[object], object]) -> object:
    return value if _is_frame(value) else _path_or_saved(value, as_path)


def _name_in_memory(value: object, as_path: Callable[[object], object]) -> object:
    if isinstance(value, SavedInMemory):
        return str(value)
    return "a table given from Python" if _is_frame(value) else as_path(value)


#: A file that holds a table or, from Python, the table itself. ``as_source`` reads either.
Table = Annotated[Path | None, WrapValidator(_path_or_frame), WrapSerializer(_name_in_memory)]
#: A model's file or, from Python, a ``SavedInMemory``.
SavedModel = Annotated[Path | None, WrapValidator(_path_or_saved), WrapSerializer(_name_in_memory)]
#: A list of names, which flags and MoveApps give as comma-separated text.
Names = Annotated[list[str], BeforeValidator(_split_names)]
Whole = Annotated[int, BeforeValidator(_refuse_switch)]
#: A moment in UTC. One without a zone is taken to be in UTC.
Instant = Annotated[datetime, BeforeValidator(_refuse_number), AfterValidator(_in_utc)]
DateOrder = Annotated[
    Literal["day-first", "month-first", "year-first"] | None,
    Field(
        title="Date order",
        description="How to read dates like 01/02/2024. Needed only when every date fits both.",
    ),
]
DecimalMark = Annotated[
    Literal["point", "comma"] | None,
    Field(
        title="Decimal mark",
        description="How to read numbers like 1.392 or 1,392. Needed only when they fit both.",
    ),
]
TimeZone = Annotated[
    str | None,
    AfterValidator(_known_zone),
    Field(
        title="Time zone",
        description="The zone of times that carry no offset, such as +02:00 or Africa/Windhoek. "
        "Overrules the header.",
    ),
]
FormatFile = Annotated[
    Path | None,
    Field(
        title="File format",
        description="A .toml file that declares how your files are laid out. fieldsteps inspect "
        "writes one to start from.",
    ),
]
Encoding = Annotated[
    str | None,
    AfterValidator(_known_encoding),
    Field(
        title="Text encoding",
        description="Such as cp1251, for text that is not UTF-8, UTF-16 or Western Windows.",
    ),
]
MissingValues = Annotated[
    list[str],
    BeforeValidator(_as_codes),
    Field(
        title="Missing values",
        description="Your own codes for a missing value, such as -99 or dry.",
    ),
]


class Settings(BaseModel):
    """An app's settings. Every field has a default, a ``title`` and a ``description``.

    Flags, help, ``appspec.json`` and the tables in the docs are all made from the fields. A field
    of type ``Path | None`` names a file that the app reads.
    """

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False, defer_build=True)
    #: The few settings that most users need. The command's help lists them first.
    main: ClassVar[tuple[str, ...]] = ()
    #: The setting that names the file which an earlier run saved.
    saved: ClassVar[str] = "model"
    #: Every file that a run may put in its folder of artifacts, besides the report and summary.
    artifacts: ClassVar[tuple[str, ...]] = ()
    if TYPE_CHECKING:  # each app declares these itself, so that they come last in its help
        decimal_mark: DecimalMark
        encoding: Encoding
        missing_values: MissingValues
        format: FormatFile

    def __init__(self, /, **values: Any) -> None:
        for name, field in type(self).model_fields.items():
            if field.default is None and isinstance(values.get(name), str) and not values[name]:
                values[name] = None
        if hasattr(values.get(self.saved), "saved_for"):
            values[self.saved] = values[self.saved].saved_for(type(self))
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

    @property
    def asks_about_now(self) -> bool:
        """Whether the same files can give another result later."""
        return False

    @property
    def shares_out_work(self) -> bool:
        """Whether a run is likely to have parts that several of a batch's workers can take."""
        return False

    def files(self) -> dict[str, Path]:
        """The files that these settings name, by setting."""
        values = {name: getattr(self, name) for name in self.file_fields()}
        return {name: value for name, value in values.items() if isinstance(value, Path)}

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
            return f"There is no setting {name!r}. {did_you_mean(name, cls.model_fields)}"
        given = "empty" if problem["input"] is None else repr(problem["input"])
        return f"Setting {name} is {given}, but {reason.replace('Input should', 'it must', 1)}."
