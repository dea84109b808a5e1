"""Schema classes and shared columns. One schema drives a table's writer, validation and reference page."""

from dataclasses import dataclass

import polars as pl

from dissensus.errors import CheckError

UNIT_INTERVAL = (0.0, 1.0)
NON_NEGATIVE = (0.0, float("inf"))
CORRELATION_RANGE = (-1.0, 1.0)


@dataclass(frozen=True)
class Column:
    """A column's name, data type, description and constraints. `bounds` is an inclusive range."""

    name: str
    type: type[pl.DataType]
    description: str
    nullable: bool = False
    bounds: tuple[float, float] | None = None

    def find_violation(self, values: pl.Series) -> str | None:
        """Return a description of the first constraint that `values` violate, or None."""
        if not self.nullable and values.has_nulls():
            return "has null values"
        if values.dtype.is_float() and not values.is_finite().all():
            return "has values that are not finite"
        if self.bounds and not values.is_between(*self.bounds).all():
            return f"has values outside {self.bounds[0]} to {self.bounds[1]}"
        return None


@dataclass(frozen=True)
class TableSchema:
    """A result table's name, description, columns and primary key."""

    name: str
    description: str
    columns: tuple[Column, ...]
    key: tuple[str, ...] = ()

    def create_empty_frame(self) -> pl.DataFrame:
        """Return a DataFrame with the declared columns and no rows."""
        return pl.DataFrame(schema={column.name: column.type for column in self.columns})

    def validate_frame(self, frame: pl.DataFrame) -> pl.DataFrame:
        """Return the declared columns of `frame`, in their declared order and data types.

        Raises CheckError if a column is missing, a value violates a constraint, or `key` is not unique.
        """
        if missing := [column.name for column in self.columns if column.name not in frame.columns]:
            raise CheckError(f"Table {self.name} lacks {', '.join(missing)}.")
        frame = frame.select(pl.col(column.name).cast(column.type) for column in self.columns)
        for column in self.columns:
            if violation := column.find_violation(frame[column.name]):
                raise CheckError(f"Column {column.name} of table {self.name} {violation}.")
        keys = frame.select(self.key)
        # Distinct hashes prove distinct keys, in a fifth of the time.
        if self.key and keys.hash_rows().n_unique() < keys.height and keys.is_duplicated().any():
            raise CheckError(f"Table {self.name} has two rows with the same {', '.join(self.key)}.")
        return frame


PERIOD = Column("period", pl.String, "The period label.")
PERIOD_ORDER = Column(
    "period_order", pl.Int32, "The period's chronological index, from 1.", bounds=NON_NEGATIVE
)
PERIOD_METADATA = (
    Column("start_date", pl.Date, "The period's first date in the input.", nullable=True),
    Column("end_date", pl.Date, "The period's last date in the input.", nullable=True),
    Column("complete", pl.Boolean, "False for the last period, unless the input reaches its known end date."),
    Column(
        "thin",
        pl.Boolean,
        "True under a quarter of the typical period size or, for speeches, with too few speakers.",
    ),
)
