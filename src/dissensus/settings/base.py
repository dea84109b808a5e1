"""The base class and field types of the settings models."""

import re
from collections.abc import Iterable, Mapping
from datetime import date
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo, model_validator

from dissensus.credentials import redact_url


class SettingsModel(BaseModel):
    """A frozen settings model that rejects unknown keys. Field docstrings generate docs/settings.md."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        hide_input_in_errors=True,
        allow_inf_nan=False,
    )

    @model_validator(mode="before")
    @classmethod
    def _normalize_input(cls, values: Any) -> Any:
        """Normalize the case and surrounding whitespace of the keys and enumerated values in `values`."""
        if not isinstance(values, dict):
            return values
        normalized = {}
        for key, value in values.items():
            if (name := normalize_key(key)) in normalized:
                raise ValueError(f"{name} is given twice")
            field = cls.model_fields.get(name)
            normalized[name] = _normalize_value(name, value, field.annotation) if field else value
        return normalized


def normalize_key(key: str) -> str:
    """Return `key` stripped and in lower case, with underscores for spaces and hyphens."""
    return re.sub(r"[\s-]+", "_", str(key).strip().lower())


def _normalize_value(name: str, value: Any, annotation: Any) -> Any:
    """Normalize `value` of the setting `name` for its type `annotation`. Raises ValueError for a lossy coercion."""
    if get_origin(annotation) is Annotated:
        annotation = get_args(annotation)[0]
    types = {annotation, *get_args(annotation)}
    if isinstance(value, list) and get_origin(annotation) is list:
        return [_normalize_value(name, item, get_args(annotation)[0]) for item in value]
    if isinstance(value, dict) and get_origin(annotation) is dict:
        return {key: _normalize_value(name, item, get_args(annotation)[1]) for key, item in value.items()}
    if isinstance(value, str) and any(get_origin(member_type) is Literal for member_type in types):
        return value.strip().lower()
    # pydantic would coerce true to 1, and a year to a Unix timestamp.
    if isinstance(value, bool) and bool not in types:
        raise ValueError(f"{name} does not accept a boolean")
    if date in types and str(value).strip().isdecimal():
        raise ValueError(f"{name} requires a date, such as 2010-05-06")
    return value.strip() if isinstance(value, str) else value


def _resolve_location(location: str, info: ValidationInfo) -> str:
    """Redact `location` if it is a URL, and otherwise join it to the context's `base_directory`."""
    if "://" in location:
        return redact_url(location)
    if not location:
        raise ValueError("the path is empty")
    return str((info.context or {}).get("base_directory", Path()) / Path(location).expanduser())


def _wrap_in_list(value: Any) -> Any:
    return [value] if isinstance(value, str | int | Path | date) else value


def _normalize_filter(entries: Any) -> Any:
    """Convert each value of the mapping `entries` to a regular expression or a list of strings."""
    if not isinstance(entries, dict):
        return entries
    normalized: dict[str, list[str] | str] = {}
    for column, allowed in entries.items():
        if isinstance(allowed, re.Pattern | str):
            normalized[column] = allowed if isinstance(allowed, str) else allowed.pattern
        else:
            values = list(allowed) if isinstance(allowed, Iterable) else [allowed]
            if isinstance(allowed, Mapping) or not all(isinstance(v, str | Real | date) for v in values):
                raise ValueError(f"{column} takes a list of values or a regular expression")
            normalized[column] = [str(value) for value in values]
        if not normalized[column]:
            raise ValueError(f"{column} has no allowed values")
    return normalized


Location = Annotated[
    str,
    BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
    AfterValidator(_resolve_location),
]
"""A path or URL."""

OneOrMore = BeforeValidator(_wrap_in_list)
"""The annotation of a list setting that also accepts a single value."""

type RowFilter = Annotated[dict[str, list[str] | str], BeforeValidator(_normalize_filter)]
"""Column -> a list of allowed values, or a regular expression. `io.filters` applies it."""
