"""Settings of the readers that convert input files into the canonical tables."""

import io
from typing import Annotated, Any, ClassVar, Literal

from pydantic import field_validator

from dissensus.settings.base import Location, OneOrMore, RowFilter, SettingsModel


class ReaderSettings(SettingsModel):
    """Settings shared by the speech and vote readers."""

    prefix: ClassVar[str] = ""
    """The prefix of these settings' dotted keys, for error messages."""

    paths: Annotated[list[Location], OneOrMore] = []
    """Files, directories, globs, archives or URLs to read."""
    members: Annotated[list[Location], OneOrMore] = []
    """Files of members' parties and roles by date. Member files next to the input are detected automatically."""
    body: Annotated[list[str], OneOrMore] = []
    """The parliament and chamber to select, such as `uk-commons`, or a list to pool. Required for mixed input."""
    columns: dict[str, str] = {}
    """Canonical name -> input column, for columns whose names are not recognized."""
    encoding: str | None = None
    """The encoding of text files, such as `cp1252`. By default UTF-8, and ISO-8859-1 for the Congressional Record."""
    date_format: str | None = None
    """The date format, such as `%d/%m/%Y`, or `excel` for serial numbers. Required if dates are ambiguous."""
    quotes: Literal["doubled", "backslash", "none"] | None = None
    """How a text table escapes a quotation mark inside a quoted field, or `none` if no field is quoted."""
    sheet: str | None = None
    """The workbook sheet or RData object to read, if several contain a matching table."""
    skip_bad_files: bool = False
    """Skip and list the files that cannot be read, instead of stopping."""

    @property
    def column_names(self) -> list[str]:
        """The columns of speeches or member tables that the analysis compares, holds fixed or filters by."""
        return ["party"]

    @property
    def text_encoding(self) -> str:
        """`encoding`, or UTF-8 if it is not set."""
        return self.encoding or "utf-8"

    @field_validator("encoding")
    @classmethod
    def _validate_encoding(cls, encoding: str | None) -> str | None:
        try:
            io.TextIOWrapper(io.BytesIO(), "utf-8" if encoding is None else encoding)
        except LookupError:
            raise ValueError(f"{encoding!r} is not an encoding; expected a codec such as cp1252") from None
        return encoding


class SpeechReaderSettings(ReaderSettings):
    """Settings of the speech readers."""

    prefix: ClassVar[str] = "speeches."


class VoteReaderSettings(ReaderSettings):
    """Settings of the vote readers."""

    prefix: ClassVar[str] = "votes."

    codes: dict[str, Literal["yes", "abstain", "no", "missing"]] = {}
    """Input code -> `yes`, `abstain`, `no` or `missing`. Not required for recognized layouts."""
    filter: RowFilter = {}
    """A column -> a list of allowed values, or a regular expression, such as `{issue = ["Human rights"]}`."""

    @property
    def column_names(self) -> list[str]:
        """The columns that `filter` names."""
        return list(self.filter)

    @field_validator("codes", mode="before")
    @classmethod
    def _validate_codes(cls, codes: Any) -> Any:
        """Convert the keys of `codes` to strings."""
        return {str(code): vote for code, vote in codes.items()} if isinstance(codes, dict) else codes
