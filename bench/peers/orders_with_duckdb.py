"""The load of nested orders, as a DuckDB script."""

from pathlib import Path

import duckdb

from chores import AMOUNT, load, struct
from with_duckdb import PARQUET, mark_repeats

LINE = struct({"sku": "string", "qty": "integer", "price": "decimal(9,2)"})
TYPES = {
    "order_id": "string",
    "customer_id": "long",
    "placed_at": "timestamp",
    "lines": {"type": "array", "elementType": LINE, "containsNull": True},
    "ship_to": struct(dict.fromkeys(["street", "city", "zip"], "string")),
    "tags": {"type": "map", "keyType": "string", "valueType": "string", "valueContainsNull": True},
}
# Read as text, so that a bad value costs its row and not the file.
TEXTS = dict.fromkeys(TYPES, "VARCHAR") | {
    "lines": "STRUCT(sku VARCHAR, qty VARCHAR, price VARCHAR)[]",
    "ship_to": "STRUCT(street VARCHAR, city VARCHAR, zip VARCHAR)",
    "tags": "MAP(VARCHAR, VARCHAR)",
}


def query(files: list[Path], table: Path, aside: Path) -> None:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute(
        f"""
        CREATE TEMP TABLE judged AS
        SELECT *,
            TRY_CAST(customer_id AS BIGINT) AS typed_customer,
            TRY_CAST(placed_at AS TIMESTAMP) AS typed_at,
            CASE
                WHEN order_id IS NULL OR typed_customer IS NULL OR typed_at IS NULL THEN 'required'
                WHEN len(lines) = 0 THEN 'has_lines'
                WHEN list_bool_or([
                    TRY_CAST(line.qty AS INTEGER) IS NULL
                        OR NOT regexp_matches(line.price, '{AMOUNT}')
                    FOR line IN lines
                ]) THEN 'lines'
            END AS reason
        FROM read_json($files, columns = $columns, format = 'newline_delimited')
        """,
        {"files": list(map(str, files)), "columns": TEXTS},
    )
    mark_repeats(db, "order_id")
    db.execute(
        f"""
        COPY (
            SELECT order_id, typed_customer AS customer_id,
                make_timestamptz(epoch_us(typed_at)) AS placed_at,
                lines::STRUCT(sku VARCHAR, qty INTEGER, price DECIMAL(9, 2))[] AS lines,
                ship_to, tags, year(typed_at) AS year, month(typed_at) AS month
            FROM judged WHERE reason IS NULL
        ) TO $table ({PARQUET}, PARTITION_BY (year, month))
        """,
        {"table": str(table)},
    )
    db.execute(
        f"""
        COPY (SELECT {", ".join(TYPES)}, reason FROM judged WHERE reason IS NOT NULL)
        TO $aside ({PARQUET})
        """,
        {"aside": str(aside)},
    )


if __name__ == "__main__":
    load(query, TYPES)
