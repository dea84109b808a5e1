"""Loading of settings from a TOML file, `--set` assignments and Python values."""

import difflib
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from dissensus.errors import SettingsError
from dissensus.settings.base import SettingsModel, normalize_key
from dissensus.settings.run import Settings


def load_settings(
    file: str | Path | None = None, assignments: Iterable[str] = (), **overrides: Any
) -> Settings:
    """Merge the TOML `file`, the `KEY=VALUE` `assignments` and nested `overrides`, in increasing precedence.

    Raises SettingsError if `file` is unreadable or a setting is invalid.
    """
    values = _read_settings_file(Path(file)) if file else {}
    for assignment in assignments:
        values = _merge_nested(values, _parse_assignment(assignment))
    return validate_settings(_merge_nested(values, overrides))


def override_locations(
    settings: Settings, speeches: list[str] | str | None, votes: list[str] | str | None, out: str | None
) -> Settings:
    """Return `settings` with `speeches.paths`, `votes.paths` and `out` replaced by each non-empty argument.

    Raises SettingsError if a location is invalid.
    """
    overrides: dict[str, Any] = {
        analysis: {"paths": paths} for analysis, paths in (("speeches", speeches), ("votes", votes)) if paths
    }
    return validate_settings(
        _merge_nested(settings.model_dump(exclude_unset=True), overrides | ({"out": out} if out else {}))
    )


def _read_settings_file(file: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"Cannot read the settings file {file}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise SettingsError(f"{file} is not UTF-8. Save it as UTF-8, as TOML requires.") from None
    except tomllib.TOMLDecodeError as error:
        hint = "Strings need straight quotes, and single quotes if they contain a backslash."
        raise SettingsError(f"{file} is not valid TOML: {error}. {hint}") from None
    return validate_settings(values, file.parent).model_dump(exclude_unset=True)


def _parse_assignment(assignment: str) -> dict[str, Any]:
    key, separator, value = assignment.partition("=")
    if not separator:
        raise SettingsError(f"--set takes KEY=VALUE, such as seed=2, not {key!r}.")
    parsed: Any = value.strip()  # pydantic converts numbers and dates by the field's type.
    if parsed.startswith(("[", "{", '"', "'")):
        try:
            parsed = tomllib.loads(f"value = {parsed}")["value"]
        except tomllib.TOMLDecodeError:
            raise SettingsError(
                f"The value of {key} is not valid TOML. A string in a list or table needs quotes."
            ) from None
    names = key.split(".", 2)  # A third component is user text, such as a party, and is not normalized.
    for name in reversed([*map(normalize_key, names[:2]), *(name.strip(" \"'") for name in names[2:])]):
        parsed = {name: parsed}
    return parsed


def _merge_nested(base: Mapping[str, Any], overrides: Mapping[str, Any]) -> dict[str, Any]:
    merged = dict(base)
    for key, value in overrides.items():
        are_tables = isinstance(value, Mapping) and isinstance(merged.get(key), Mapping)
        merged[key] = _merge_nested(merged[key], value) if are_tables else value
    return merged


def validate_settings(values: Mapping[str, Any], base_directory: Path = Path()) -> Settings:
    """Return the nested `values` as Settings, with relative paths joined to `base_directory`.

    Raises SettingsError that names the first two invalid keys.
    """
    try:
        return Settings.model_validate(values, context={"base_directory": base_directory})
    except ValidationError as error:
        raise SettingsError(" ".join(_format_error(details) for details in error.errors()[:2])) from None


def _format_error(details: Mapping[str, Any]) -> str:
    key = ".".join(map(str, details["loc"]))
    if details["type"] != "extra_forbidden":
        return f"{key or 'Settings'}: {details['msg'].removeprefix('Value error, ').rstrip('.')}."
    valid_keys = [name for name, _ in iter_fields()]
    same_name = [name for name in valid_keys if name.endswith("." + str(details["loc"][-1]).lower())]
    suggestions = same_name or difflib.get_close_matches(key.lower(), valid_keys, n=1)
    return f"There is no setting {key}." + (
        f" Did you mean {' or '.join(suggestions)}?" if suggestions else ""
    )


def iter_fields(section: type[SettingsModel] = Settings, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key, starting with `prefix`, and pydantic field of each setting in `section`, recursively."""
    for name, field in section.model_fields.items():
        if isinstance(field.default, SettingsModel):
            yield from iter_fields(type(field.default), f"{prefix}{name}.")
        else:
            yield prefix + name, field
