"""Reads Delta tables with other engines, and prints what each one saw.

Takes a JSON list of questions: {table, columns, filter?}, where a filter is
[column, operator, type, text]; and then the names of engines. Prints, for each question, each
engine's rows, sorted, with every value as text.
"""

import json
import operator
import os
import sys
from collections.abc import Callable
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import reduce
from typing import Any

import polars
import pyarrow
from deltalake import DeltaTable, QueryBuilder
from pyarrow.dataset import field

Row = dict[str, Any]
Filter = tuple[str, str, str, str]

OPERATORS = {"=": operator.eq, "<": operator.lt, ">": operator.gt, ">=": operator.ge}
VALUES: dict[str, Callable[[str], object]] = {
    "binary": str.encode,
    "bool": lambda text: text == "true",
    "date": date.fromisoformat,
    "decimal": Decimal,
    "float": float,
    "string": str,
    "timestamp": lambda text: datetime.fromisoformat(text).replace(tzinfo=UTC),
}
CLICKHOUSE_TYPES = {
    "bool": "Bool",
    "date": "Date32",
    "decimal": "Decimal(38, 2)",
    "float": "Float64",
    "string": "String",
    "timestamp": "DateTime64(6, 'UTC')",
}


def with_delta_rs(table: str, columns: list[str], where: Filter | None) -> list[Row]:
    condition = where and OPERATORS[where[1]](
        field(*where[0].split(".")), VALUES[where[2]](where[3])
    )
    return DeltaTable(table).to_pyarrow_dataset().to_table(columns, filter=condition).to_pylist()


def with_delta_rs_sql(table: str, columns: list[str], where: Filter | None) -> list[Row]:
    """Reads the files with delta-rs's own Parquet reader, and filters afterwards."""
    query = QueryBuilder().register("t", DeltaTable(table)).execute("SELECT * FROM t")
    rows = pyarrow.table(query.read_all()).to_pylist()
    if where:
        steps, compare, value = where[0].split("."), OPERATORS[where[1]], VALUES[where[2]](where[3])
        found = (reduce(lambda inner, step: inner and inner[step], steps, row) for row in rows)
        rows = [
            row
            for row, it in zip(rows, found, strict=True)
            if it is not None and compare(it, value)
        ]
    return [{name: row[name] for name in columns} for row in rows]


def with_polars(table: str, columns: list[str], where: Filter | None) -> list[Row]:
    # Polars 1 takes every `key=value` in a path for a partition, `schema_v=1` too.
    is_old = polars.__version__.startswith("1.")
    is_partitioned = bool(DeltaTable(table).metadata().partition_columns)
    frame = polars.scan_delta(table, use_pyarrow=is_old and is_partitioned)
    if where:
        name, *steps = where[0].split(".")
        column = reduce(lambda inner, step: inner.struct.field(step), steps, polars.col(name))
        frame = frame.filter(OPERATORS[where[1]](column, VALUES[where[2]](where[3])))
    return frame.select(columns).collect().to_dicts()


def with_clickhouse(table: str, columns: list[str], where: Filter | None) -> list[Row]:
    import chdb  # The old readers have none.

    query = f"SELECT {', '.join(columns)} FROM deltaLakeLocal('{table}')"
    if where and where[2] == "binary":
        # Its Delta reader fails on a comparison of bytes that is pushed down to it.
        query += f" WHERE hex({where[0]}) {where[1]} hex('{where[3]}')"
    elif where:
        query += f" WHERE {where[0]} {where[1]} CAST('{where[3]}' AS {CLICKHOUSE_TYPES[where[2]]})"
    return chdb.query(query, "ArrowTable").to_pylist()


def text(value: object) -> str:
    """Spells a flat value as `weir sql --format csv` does, and a nested one in brackets."""
    match value:
        case None:
            return ""
        case bool():
            return str(value).lower()
        case datetime():
            return value.astimezone(UTC).isoformat().replace("+00:00", "Z")
        case float() if value != value:
            return "NaN"
        case bytes():
            return value.hex()
        case dict() if set(value) == {"key", "value"}:
            return text(tuple(value.values()))
        case dict():
            return text(list(value.items()))
        case list() | tuple():
            return f"[{' '.join(map(text, value))}]"
        case _:
            return str(value)


def answer(question: dict[str, Any]) -> dict[str, list[str]]:
    engines = {
        "delta-rs": with_delta_rs,
        "delta-rs SQL": with_delta_rs_sql,
        "Polars": with_polars,
        "ClickHouse": with_clickhouse,
    }
    table, columns, where = question["table"], question["columns"], question.get("filter")
    return {
        name: sorted(",".join(map(text, row.values())) for row in read(table, columns, where))
        for name, read in engines.items()
        if name in sys.argv[2:]
    }


print(json.dumps([answer(question) for question in json.loads(sys.argv[1])]))

# The threads of pyarrow can abort an interpreter that is shutting down.
sys.stdout.flush()
os._exit(0)
