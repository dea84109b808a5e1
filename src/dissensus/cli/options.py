"""Options that several commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

DEFAULT_STORE = "dissensus-out"


class TableFormat(StrEnum):
    """The values of `--format`."""

    table = "table"
    csv = "csv"
    json = "json"
    markdown = "markdown"
    latex = "latex"


def parse_output_directory(value: str) -> Path:
    """Return `value` as a path. Raises BadParameter if it is a URL or the directory of a published run."""
    directory = Path(value).expanduser()
    if "://" in str(value):
        raise typer.BadParameter("give a local directory, not a URL.")
    if (directory / "manifest.json").exists() and directory.resolve().parent.name == "runs":
        raise typer.BadParameter(f"{directory} is a published run, which is never changed.")
    return directory


StoreOption = Annotated[
    str, typer.Option("--out", metavar="URL", help="The store: a directory or s3://bucket/prefix.")
]
RunIdOption = Annotated[str | None, typer.Option("--run", metavar="ID", help="A run other than the latest.")]
FormatOption = Annotated[TableFormat, typer.Option("--format", help="The format of the printed table.")]
DirectoryOption = Annotated[
    Path,
    typer.Option("--to", metavar="DIRECTORY", parser=parse_output_directory, help="The output directory."),
]
AssignmentsOption = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="KEY=VALUE", help="A setting, as a TOML value or a bare string."),
]
_PATH_HELP = "a file, directory, glob, archive or URL. Can be repeated."
SpeechesOption = Annotated[
    list[str] | None, typer.Option("--speeches", metavar="PATH", help=f"Speeches: {_PATH_HELP}")
]
VotesOption = Annotated[
    list[str] | None, typer.Option("--votes", metavar="PATH", help=f"Roll calls: {_PATH_HELP}")
]
