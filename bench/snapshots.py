"""The part that shows what daily snapshots take to store."""

import polars as pl

import rows
import totals
from data import write_csv
from history import carry_out
from lake import DATASET, Lake
from report import duration, megabytes, say, table
from rows import CENTS, FATE
from setting import Setting

DAYS = 30


def snapshots(setting: Setting) -> None:
    count = setting.scaled(100_000)
    first = rows.transactions("snapshots", count, 3).filter(pl.col(FATE) == "published")

    def on(day: int) -> pl.DataFrame:
        """Each day changes the amount in another hundredth of the rows."""
        is_changed = pl.col("transaction_id").hash() % 100 < day
        changed = first.with_columns(pl.col(CENTS) * (1 + is_changed))
        return changed.with_columns(amount=rows.money(pl.col(CENTS)))

    say("daily snapshots")
    with setting.scratch() as folder:
        forgetful = "retention: {versions: 0s, grace: 0s}\n"
        lake = Lake(setting.weir, folder, mode="snapshot", settings=forgetful)
        results, sizes = [], []

        def note(work: str, seconds: float, day: int) -> None:
            found = totals.of_table(lake.status()["table_uri"])
            totals.check("Weir", found, totals.expected(on(day)))
            lake.run("gc")
            stored = (file for file in (folder / "lake/silver").rglob("*") if file.is_file())
            sizes.append(sum(file.stat().st_size for file in stored))
            results.append([work, duration(seconds), megabytes(sizes[-1])])

        for day in range(1, DAYS + 1):
            file = folder / f"{day:02}.csv"
            write_csv(on(day), file)
            seconds = carry_out(lake, "put", DATASET, file)
            if day in (1, DAYS):
                note(f"Snapshot {day}", seconds, day)
        note("Retracting it", carry_out(lake, "retract", DATASET, "--file", file.name), DAYS - 1)
    table(f"Daily snapshots of {len(first):,} rows", ["", "Time", "Silver"], results)
    setting.targets.at_most("30 snapshots: size against one", max(sizes) / sizes[0], 2, "×")
