import polars as pl
import pytest

from dissensus import CheckError
from dissensus.store.schemas.base import UNIT_INTERVAL, Column, TableSchema

TABLE = TableSchema(
    "t",
    "",
    (Column("period", pl.String, ""), Column("value", pl.Float64, "", bounds=UNIT_INTERVAL)),
    ("period",),
)


def test_schema_selects_and_casts_declared_columns():
    frame = TABLE.validate_frame(pl.DataFrame({"extra": [0], "value": [1], "period": [2001]}))
    assert frame.schema == {"period": pl.String, "value": pl.Float64}
    assert frame.rows() == [("2001", 1.0)]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"period": ["a"]}, "lacks value"),
        ({"period": ["a"], "value": [None]}, "null values"),
        ({"period": ["a"], "value": [float("nan")]}, "not finite"),
        ({"period": ["a"], "value": [1.01]}, "outside"),
        ({"period": ["a", "a"], "value": [0.1, 0.2]}, "same period"),
    ],
)
def test_schema_rejects_constraint_violation(columns, message):
    with pytest.raises(CheckError, match=message):
        TABLE.validate_frame(pl.DataFrame(columns))
