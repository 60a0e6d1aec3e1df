"""Runs the cases on standard input in DuckDB, and fails if Weir gave another value."""

import json
import math
import re
import sys
from collections import Counter
from decimal import Decimal, getcontext

import duckdb
import pyarrow as pa

getcontext().prec = 100

# The errors that Weir may give where DuckDB has a wider type, NULL, an infinity or NaN.
CLEAR = re.compile(
    "overflow|division by zero|not a finite number|cannot take|too (large|small) to store"
    "|cannot take square root|logarithm|out of range|Can't cast value|Cannot cast",
    re.IGNORECASE,
)


def values(table: pa.Table) -> list:
    column = table.column(0)
    if pa.types.is_temporal(column.type):
        zone = getattr(column.type, "tz", None)
        column = column.cast(pa.timestamp("us", zone)).cast(pa.int64())
    return column.to_pylist()


def same(kind: str, ours: str | None, theirs: object) -> bool:
    if ours is None or theirs is None:
        return ours is theirs
    if isinstance(theirs, (bool, str)):
        return ours == (theirs if isinstance(theirs, str) else str(theirs).lower())
    if kind.startswith("Float"):
        ours, theirs = float(ours), float(theirs)
        return math.isclose(ours, theirs, rel_tol=1e-12) or (ours != ours and theirs != theirs)
    if isinstance(theirs, float):
        # DuckDB divides and averages in floats, so Weir's must be the nearest decimal to that.
        half = Decimal(1).scaleb(Decimal(ours).as_tuple().exponent) / 2
        return abs(Decimal(ours) - Decimal(theirs)) <= half + abs(Decimal(theirs)) / 10**14
    return Decimal(ours) == theirs


def outcome(db: duckdb.DuckDBPyConnection, case: dict) -> tuple[str, object]:
    weir = case["weir"]
    try:
        db.execute(f"SET TimeZone = '{case['zone']}'")
        theirs = values(db.sql(case["sql"]).to_arrow_table())
    except duckdb.Error as error:
        theirs = str(error).splitlines()[0]
    if "error" in weir:
        return ("refused" if CLEAR.search(weir["error"]) else "wrong"), theirs
    if isinstance(theirs, str):
        return "refused by DuckDB", theirs
    pairs = zip(weir["values"], theirs, strict=True)
    agree = len(theirs) == len(weir["values"]) and all(same(weir["kind"], *it) for it in pairs)
    return ("equal" if agree else "wrong"), theirs


db = duckdb.connect(config={"autoinstall_known_extensions": False, "threads": 1})
db.execute("SET integer_division = true")
counts = Counter()
for table in json.load(sys.stdin):
    db.execute(f"CREATE OR REPLACE TABLE t AS {table['table']}")
    for case in table["cases"]:
        result, theirs = outcome(db, case)
        counts[result] += 1
        if result == "wrong":
            rows = db.execute("SELECT t::VARCHAR FROM t").fetchall()
            print(case, f"DuckDB: {theirs}", rows, sep="\n  ")
print(dict(counts))
sys.exit(counts["wrong"] > 0 or counts["equal"] < counts.total() * 0.75)
