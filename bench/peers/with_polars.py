"""The load, as a Polars script."""

from pathlib import Path

import polars as pl

from chores import AMOUNT, COLUMNS, PARTITIONS, ZSTD_LEVEL, load


def query(files: list[Path], table: Path, aside: Path) -> None:
    text = dict.fromkeys(COLUMNS, pl.String)
    scan = pl.scan_ndjson if files[0].suffix == ".jsonl" else pl.scan_csv
    typed = {
        "amount": pl.col("amount").cast(pl.Decimal(18, 2), strict=False),
        "transaction_timestamp": pl.col("transaction_timestamp").str.to_datetime(
            "%Y-%m-%dT%H:%M:%SZ", time_unit="us", time_zone="UTC", strict=False, cache=False
        ),
        "booking_date": pl.col("booking_date").str.to_date("%Y-%m-%d", strict=False),
    }
    amount, at, day = (pl.col(f"typed_{name}") for name in typed)
    checks = {
        "required": pl.all_horizontal(
            pl.col("transaction_id", "account_iban", "customer_id").is_not_null()
        ),
        "amount": pl.col("amount").str.contains(AMOUNT) & amount.is_not_null(),
        "amount_not_zero": amount != 0,
        "currency": pl.col("currency").is_in(["EUR", "USD", "GBP"]),
        "transaction_timestamp": at.is_not_null(),
        "booking_date": day.is_not_null() | pl.col("booking_date").is_null(),
    }
    reasons = pl.Enum([*checks, "repeat"])
    broken = (pl.when(~ok.fill_null(False)).then(pl.lit(n, reasons)) for n, ok in checks.items())
    good_id = pl.when(pl.col("reason").is_null()).then("transaction_id")
    repeat = pl.when(~good_id.is_first_distinct()).then(pl.lit("repeat", reasons))
    rows = (
        scan(files, schema=text)
        .with_columns(value.alias(f"typed_{name}") for name, value in typed.items())
        .with_columns(reason=pl.coalesce(broken))
        .with_columns(reason=pl.coalesce("reason", repeat))
    )

    good = rows.filter(pl.col("reason").is_null()).select(
        *(pl.col(f"typed_{name}").alias(name) if name in typed else name for name in COLUMNS),
        year=at.dt.year(),
        month=at.dt.month(),
    )
    bad = rows.filter(pl.col("reason").is_not_null()).select(*COLUMNS, "reason")
    parts = pl.PartitionBy(table, key=PARTITIONS, include_key=False)
    sinks = [
        good.sink_parquet(
            parts, compression_level=ZSTD_LEVEL, maintain_order=False, mkdir=True, lazy=True
        ),
        bad.sink_parquet(aside, compression_level=ZSTD_LEVEL, lazy=True),
    ]
    pl.collect_all(sinks, engine="streaming")


if __name__ == "__main__":
    load(query)
