"""Fails unless each gold table is what DuckDB makes of its query over the silver rows."""

import json
import os
import sys

import duckdb
from deltalake import DeltaTable

silver, *gold = json.loads(sys.argv[1])
db = duckdb.connect(
    config={"autoinstall_known_extensions": False, "autoload_known_extensions": False}
)
db.register("rows", DeltaTable(silver["table_uri"]).to_pyarrow_dataset().to_table())
db.execute("SET TimeZone = 'UTC'")
db.execute("CREATE SCHEMA finance; CREATE TABLE finance.transactions AS FROM rows")
for table in gold:
    expected = db.sql(table["sql"]).to_arrow_table().to_pylist()
    stored = DeltaTable(table["table_uri"]).to_pyarrow_dataset().to_table().to_pylist()
    names = [column["name"] for column in table["columns"]]
    expected, stored = (
        sorted(tuple(row[name] for name in names) for row in rows) for rows in (expected, stored)
    )
    assert expected and stored == expected, (table["dataset"], stored[:3], expected[:3])

# The threads of pyarrow can abort an interpreter that is shutting down.
sys.stdout.flush()
os._exit(0)
