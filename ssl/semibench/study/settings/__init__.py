"""The base of all typed settings: immutable, hashable by content, and strict about keys."""

import inspect
import re
from collections.abc import Mapping
from functools import cache, cached_property
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    model_validator,
)

from semibench.common.errors import NewerFormat, UserError, unknown
from semibench.common.files import read_json, value_digest

ID_LENGTH = 12
# A setting at its default is left out of ids, so adding a setting changes none. The first release
# hashed all of its settings, so this file lists those, by class, as exceptions. Never add to it.
HASHED_DEFAULTS = read_json(Path(__file__).with_name("hashed_defaults.json"))


def _plain_name(name: str) -> str:
    if not re.fullmatch(r"\w[\w.+-]*", name):
        raise UserError(f"{name!r} names a folder, so use only letters, digits and . _ + -")
    return name


def _listed(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


Name = Annotated[str, AfterValidator(_plain_name)]
Share = Annotated[float, Field(ge=0, le=1)]
Decay = Annotated[float, Field(ge=0, lt=1)]
# The share of a run after which something starts.
Start = Annotated[float, Field(ge=0, lt=1)]
ONE_OR_MANY = BeforeValidator(_listed)


class Settings(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        defer_build=True,
        coerce_numbers_to_str=True,
    )

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        if isinstance(values, Mapping):
            for key in values:
                if key not in cls.model_fields:
                    raise unknown("key", str(key), cls.model_fields)
        return values

    @classmethod
    def parse(cls, values: Any, section: str = "") -> Self:
        """Validate what a user wrote under `section`, reporting the first mistake in one line."""
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise UserError(_first_mistake(error, section)) from None

    @cached_property
    def id(self) -> str:
        return value_digest(self.identity())[:ID_LENGTH]

    def identity(self) -> Any:
        """What the id hashes."""
        left_out = self.unhashed()
        names = (name for name in type(self).model_fields if name not in left_out)
        return {name: _identity(getattr(self, name)) for name in names}

    def unhashed(self) -> tuple[str, ...]:
        """The settings that the id leaves out; see `HASHED_DEFAULTS`."""
        defaults = _newer_defaults(type(self))
        return tuple(name for name, default in defaults.items() if getattr(self, name) == default)

    def replace(self, **changes: Any) -> Self:
        """A changed copy. Unlike `model_copy`, it is validated and does not inherit the id."""
        return self.parse({name: getattr(self, name) for name in type(self).model_fields} | changes)


class Stored(Settings):
    """A file that users keep. If its fields change, raise `format` and convert in `read`."""

    format: Literal[1] = 1

    @classmethod
    def read(cls, file: Path) -> Self:
        written = read_json(file)
        if written.get("format", 0) > cls.model_fields["format"].default:
            raise NewerFormat(file)
        return cls.parse(written, str(file))


def _identity(value: Any) -> Any:
    if isinstance(value, Settings):
        return value.identity()
    if isinstance(value, dict):
        return {key: _identity(each) for key, each in value.items()}
    return list(map(_identity, value)) if isinstance(value, list | tuple) else value


@cache
def _newer_defaults(kind: type[Settings]) -> dict[str, Any]:
    """The defaults that ids leave out. A plug-in's are hashed: an edit changes its ids anyway."""
    own = [each for each in kind.__mro__ if each.__module__.startswith("semibench.")]
    declared = {name for each in own for name in inspect.get_annotations(each)}
    hashed = {name for each in own for name in HASHED_DEFAULTS.get(each.__qualname__, "").split()}
    return {
        name: field.get_default(call_default_factory=True)
        for name, field in kind.model_fields.items()
        if name in declared - hashed and not field.is_required()
    }


def _first_mistake(error: ValidationError, section: str) -> str:
    mistake = error.errors()[0]
    context = mistake.get("ctx", {})
    if mistake["type"] == "value_error":
        message = str(context["error"])
    elif mistake["type"] == "literal_error" and "'" in context["expected"]:
        choices = re.findall(r"'([^']*)'", context["expected"])
        message = str(unknown("value", str(mistake["input"]), choices))
    elif mistake["type"] == "union_tag_invalid":
        choices = re.findall(r"'([^']*)'", context["expected_tags"])
        message = str(unknown("kind", context["tag"], choices))
    elif mistake["type"] == "missing":
        message = "this setting is required"
    else:
        message = f"{mistake['msg']} (got {mistake['input']!r})"
    # Index 0 is left out, since the user may have written one value instead of a list.
    place = ".".join(str(part) for part in (section, *mistake["loc"]) if part not in ("", 0))
    return f"{place}: {message}" if place else message
