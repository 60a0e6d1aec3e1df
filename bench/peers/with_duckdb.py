"""The load, as a DuckDB script."""

from pathlib import Path

import duckdb

from chores import AMOUNT, COLUMNS, ZSTD_LEVEL, load

CSV = """read_csv($files, columns = $columns, auto_detect = false, header = true,
                  delim = ',', quote = '"', escape = '"')"""
JSON_LINES = "read_json($files, columns = $columns, format = 'newline_delimited')"
PARQUET = f"FORMAT parquet, COMPRESSION zstd, COMPRESSION_LEVEL {ZSTD_LEVEL}"


def mark_repeats(db: duckdb.DuckDBPyConnection, key: str) -> None:
    # Grouping the keys alone is much quicker than a window over whole rows.
    db.execute(f"""
        UPDATE judged SET reason = 'repeat'
        FROM (
            SELECT {key} AS id, min(rowid) AS first FROM judged
            WHERE reason IS NULL GROUP BY id HAVING count(*) > 1
        )
        WHERE {key} = id AND judged.rowid > first AND reason IS NULL;
        SET preserve_insertion_order = false
    """)


def query(files: list[Path], table: Path, aside: Path) -> None:
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    db.execute(
        f"""
        CREATE TEMP TABLE judged AS
        SELECT *,
            TRY_CAST(amount AS DECIMAL(18, 2)) AS typed_amount,
            TRY_CAST(transaction_timestamp AS TIMESTAMP) AS typed_at,
            TRY_CAST(booking_date AS DATE) AS typed_day,
            CASE
                WHEN transaction_id IS NULL OR account_iban IS NULL OR customer_id IS NULL
                    THEN 'required'
                WHEN typed_amount IS NULL OR NOT regexp_matches(amount, '{AMOUNT}') THEN 'amount'
                WHEN typed_amount = 0 THEN 'amount_not_zero'
                WHEN currency IS NULL OR currency NOT IN ('EUR', 'USD', 'GBP') THEN 'currency'
                WHEN typed_at IS NULL THEN 'transaction_timestamp'
                WHEN typed_day IS NULL AND booking_date IS NOT NULL THEN 'booking_date'
            END AS reason
        FROM {JSON_LINES if files[0].suffix == ".jsonl" else CSV}
        """,
        {"files": list(map(str, files)), "columns": dict.fromkeys(COLUMNS, "VARCHAR")},
    )
    mark_repeats(db, "transaction_id")
    db.execute(
        f"""
        COPY (
            SELECT * EXCLUDE (typed_amount, typed_at, typed_day, reason) REPLACE (
                typed_amount AS amount,
                make_timestamptz(epoch_us(typed_at)) AS transaction_timestamp,
                typed_day AS booking_date
            ), year(typed_at) AS year, month(typed_at) AS month
            FROM judged WHERE reason IS NULL
        ) TO $table ({PARQUET}, PARTITION_BY (year, month))
        """,
        {"table": str(table)},
    )
    db.execute(
        f"""
        COPY (SELECT {", ".join(COLUMNS)}, reason FROM judged WHERE reason IS NOT NULL)
        TO $aside ({PARQUET})
        """,
        {"aside": str(aside)},
    )


if __name__ == "__main__":
    load(query)
