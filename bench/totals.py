"""What a load must come to, and what a Delta table holds."""

from collections import Counter
from collections.abc import Iterable
from pathlib import Path

import polars as pl
from deltalake import DeltaTable

from rows import CENTS, FATE

# The rows in the table, those that are rejected, and the table's cents in each currency.
Totals = dict[str, int]


def expected(rows: pl.DataFrame) -> Totals:
    """The totals of invented rows. They owe nothing to any reader."""
    cents = rows.filter(pl.col(FATE) == "published").group_by("currency").agg(pl.sum(CENTS))
    return dict(rows[FATE].value_counts().rows() + cents.rows())


def combined(parts: Iterable[Totals]) -> Totals:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return dict(total)


def of_table(table: str, options: dict[str, str] | None = None) -> Totals:
    cents = (pl.sum("amount") * 100).cast(pl.Int64)
    groups = pl.scan_delta(table, storage_options=options).group_by("currency").agg(cents, pl.len())
    found = groups.collect(engine="streaming")
    return {"published": int(found["len"].sum()), **dict(found.drop("len").rows())}


def rejected_by_peer(folder: Path) -> Totals:
    reasons = pl.read_parquet(folder / "aside.parquet")["reason"]
    repeats = int((reasons == "repeat").sum())
    return {"condemned": repeats, "quarantined": len(reasons) - repeats}


def parquet_bytes(table: str) -> int:
    """The size of the files in a local table's newest version."""
    return sum(Path(file).stat().st_size for file in DeltaTable(table).file_uris())


def check(who: str, found: Totals, wanted: Totals) -> None:
    """Ends the benchmark at a wrong result, whose time would mean nothing."""
    if any(found.get(name, 0) != wanted.get(name, 0) for name in found | wanted):
        raise SystemExit(f"bench: {who} came to {found}, but the totals are {wanted}")
