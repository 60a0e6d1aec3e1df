"""The parts that run one process on a local folder."""

import shutil
import sys
from contextlib import ExitStack
from pathlib import Path

import totals
from data import Batch
from lake import DATASET, Lake, plain_env
from measure import Cost, measure, median
from report import duration, megabytes, say, table
from setting import Setting

PEERS = {"Polars": "with_polars.py", "DuckDB": "with_duckdb.py"}
MERGE = Path(__file__).parent / "peers" / "merge_delta.py"
COSTS = ["Wall", "CPU", "Peak memory"]
# A load of 1,000 rows is so short that each round has several.
LATECOMERS = 5


def cells(cost: Cost) -> list[str]:
    return [duration(cost.seconds), duration(cost.cpu_seconds), megabytes(cost.peak_bytes)]


def load(setting: Setting, who: str, batch: Batch, folder: Path) -> tuple[Cost, int]:
    """Has Weir or a peer load a new table, and gives the cost and the size of its Parquet."""
    if who in PEERS:
        script, inputs = Path(__file__).parent / "peers" / PEERS[who], batch.files[0].parent
        cost = measure([sys.executable, script, inputs, folder], plain_env(), batch.files)
        delta = str(folder / "table")
        totals.check(who, totals.of_table(delta) | totals.rejected_by_peer(folder), batch.totals)
    else:
        lake = Lake(setting.weir, folder)
        cost = lake.load(batch)
        delta = lake.status()["table_uri"]
    say(f"{who}: {', '.join(cells(cost))}")
    return cost, totals.parquet_bytes(delta)


def alone(setting: Setting, batch: Batch) -> Cost:
    """What it costs Weir to load a new table."""
    with setting.scratch() as folder:
        return load(setting, "Weir", batch, folder)[0]


def race(setting: Setting, title: str, batch: Batch) -> tuple[Cost, float, int]:
    """Runs all in turn. Gives Weir's cost, its speed as a multiple of Polars's, and its size."""
    say(title)
    names = ["Weir", *PEERS]
    # Nothing is deleted until the end, as a disk can be slow to make files just after that.
    with ExitStack() as folders:
        rounds = [
            {
                who: load(setting, who, batch, folders.enter_context(setting.scratch()))
                for who in names
            }
            for _ in range(setting.rounds)
        ]
    costs = {who: median(round[who][0] for round in rounds) for who in names}
    sizes = {who: max(round[who][1] for round in rounds) for who in names}
    speeds = {who: costs["Polars"].seconds / costs[who].seconds for who in names}
    table(
        f"{title} ({megabytes(batch.size)})",
        ["", *COSTS, "Parquet", "Speed against Polars"],
        [[who, *cells(costs[who]), megabytes(sizes[who]), f"{speeds[who]:.2f}×"] for who in names],
    )
    return costs["Weir"], speeds["Weir"], sizes["Weir"]


def month(setting: Setting) -> None:
    cost, speed, size = race(setting, "A month as CSV", setting.data.month())
    setting.targets.at_least("A month: speed against Polars", speed, 1.5, "×")
    setting.targets.at_most("A month: peak memory", cost.peak_bytes / 1e6, 300, " MB")
    setting.targets.at_most("A month: Parquet", size / 1e6, 60, " MB")


def gzip(setting: Setting) -> None:
    race(setting, "A month as CSV in gzip", setting.data.month_as_gzip())


def jsonl(setting: Setting) -> None:
    race(setting, "A month as JSON Lines", setting.data.month_as_jsonl())


def files(setting: Setting) -> None:
    count = setting.scaled(1_440)
    cost, speed, _ = race(setting, f"{count:,} files of 100 rows", setting.data.small_files(count))
    setting.targets.at_least("Small files: speed against Polars", speed, 1, "×")
    setting.targets.at_most("Small files: peak memory", cost.peak_bytes / 1e6, 400, " MB")


def tenfold(setting: Setting) -> None:
    batches = {
        "One month": setting.data.month(),
        "Ten months as one file": setting.data.ten_months_as_one(),
        "Ten months as ten files": setting.data.ten_months(),
    }
    say("ten times the month")
    rounds = [[alone(setting, batch) for batch in batches.values()] for _ in range(setting.rounds)]
    costs = dict(zip(batches, map(median, zip(*rounds, strict=True)), strict=True))
    table("Ten times the month", ["", *COSTS], [[name, *cells(c)] for name, c in costs.items()])
    one = costs.pop("One month")
    for name, cost in costs.items():
        time, memory = cost.seconds / one.seconds, cost.peak_bytes / one.peak_bytes
        setting.targets.at_most(f"{name}: time against one month", time, 12, "×")
        setting.targets.at_most(f"{name}: memory against one month", memory, 2, "×")


def keys(setting: Setting) -> None:
    months, on_empty, on_full = setting.data.ten_months(), [], []
    say("1,000 rows into a table of ten months")
    with setting.scratch() as folder:
        full = Lake(setting.weir, folder)
        full.load(months)
        for number in range(LATECOMERS * setting.rounds):
            on_empty.append(alone(setting, setting.data.latecomer(number, after_ten_months=False)))
            on_full.append(full.load(setting.data.latecomer(number, after_ten_months=True)))
    empty, large = median(on_empty), median(on_full)
    table(
        "A file of 1,000 rows",
        ["Keys in the table", *COSTS],
        [["0", *cells(empty)], [f"{months.totals['published']:,}", *cells(large)]],
    )
    ratio = large.seconds / empty.seconds
    setting.targets.at_most("1,000 rows into ten months: time against no rows", ratio, 2, "×")


def upsert(setting: Setting) -> None:
    months, limit = setting.data.ten_months(), setting.memory_mb
    say("an upsert into a table of ten months")
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, {"WEIR_MEMORY": f"{limit}MB"}, mode="upsert")
        first = lake.load(months)
        shutil.copytree(lake.status()["table_uri"].removeprefix("file://"), folder / "copy")
        costs, merges = [], []
        for batch in map(setting.data.amendment, range(setting.rounds)):
            costs.append(lake.load(batch))
            merge: list[str | Path] = [sys.executable, MERGE, batch.files[0], folder / "copy"]
            merges.append(measure(merge, plain_env(), batch.files))
        found = totals.of_table(str(folder / "copy"))
        totals.check("delta-rs", found, {name: lake.wanted[name] for name in found})
        lake.deletion_vectors = True
        lake.define("")
        later = range(setting.rounds, 2 * setting.rounds)
        marked = median(lake.load(setting.data.amendment(number)) for number in later)
    table(
        f"Upserts, with WEIR_MEMORY={limit}MB",
        ["", *COSTS],
        [
            ["Ten months", *cells(first)],
            ["Then 1,000 keys all over them", *cells(median(costs))],
            ["The same by delta-rs's MERGE", *cells(median(merges))],
            ["The same with deletion vectors", *cells(marked)],
        ],
    )
    speed = median(merges).seconds / median(costs).seconds
    setting.targets.at_least("An upsert of 1,000 keys: speed against delta-rs", speed, 4, "×")
    setting.targets.at_most("The same with deletion vectors: time", marked.seconds, 1, " s")
    peak = max(cost.peak_bytes for cost in [first, *costs, marked])
    setting.targets.at_most("An upsert of 1,000 keys: peak memory", peak / 1e6, limit, " MB")


def reject_and_repeat(setting: Setting, batch: Batch, same_rows: Batch) -> dict[str, Cost]:
    """Has a rule reject all of `batch`, retries it without the rule, and then loads `same_rows`."""
    rows = sum(batch.totals[fate] for fate in ("published", "quarantined", "condemned"))
    faulty, env = batch.totals["quarantined"], {"WEIR_MEMORY": f"{setting.memory_mb}MB"}
    with setting.scratch() as folder:
        no_breaker = f"breaker: {{same_error: {rows + 1}}}\n"
        never = "  - {name: never, check: amount = 0}\n"
        lake = Lake(setting.weir, folder, env, settings=never + no_breaker)
        costs = {"Every row breaks a rule": lake.load(Batch(batch.files, {"quarantined": rows}))}

        lake.define(no_breaker)
        retry: list[str | Path] = [setting.weir, "quarantine", "retry", DATASET]
        costs["`weir quarantine retry`"] = measure(retry, lake.env, [])
        retried = Batch(batch.files, batch.totals | {"quarantined": faulty - rows})
        costs["The retry, without that rule"] = lake.work_off(retried)

        again = {"quarantined": faulty, "condemned": rows - faulty}
        costs["The same rows again"] = lake.load(Batch(same_rows.files, again))
    return costs


def spill(setting: Setting) -> None:
    month, limit = setting.data.month(), setting.memory_mb
    say("a month that is all rejected")
    plain = median(alone(setting, month) for _ in range(setting.rounds))
    costs = reject_and_repeat(setting, month, setting.data.month_as_gzip())
    table(
        f"A month that is all rejected, with WEIR_MEMORY={limit}MB",
        ["", *COSTS],
        [[name, *cells(cost)] for name, cost in ({"Its plain load": plain} | costs).items()],
    )
    rejecting, asking, retrying, repeating = (it.seconds / plain.seconds for it in costs.values())
    setting.targets.at_most("Rejecting a month: time against its load", rejecting, 2.5, "×")
    setting.targets.at_most("Retrying it: time against its load", asking + retrying, 3, "×")
    setting.targets.at_most("Repeating it: time against its load", repeating, 3, "×")
    peak = max(cost.peak_bytes for cost in costs.values())
    setting.targets.at_most("A month that is all rejected: peak memory", peak / 1e6, limit, " MB")


def load_shops(lake: Lake, count: int, shops: int) -> Cost:
    """Loads `count` rows that go round as many partitions as there are `shops`."""
    say(f"{count:,} rows over {shops:,} partitions")
    definition = "columns: [{name: id, type: int64}, {name: shop, type: int32}]\nkey: [id]\n"
    file, rows = lake.folder / "shops.yaml", lake.folder / "shops.csv"
    file.write_text(f"name: bench.shops\n{definition}partition_by: [shop]\n")
    rows.write_text("id,shop\n" + "".join(f"{n},{n % shops}\n" for n in range(count)))
    lake.run("apply", str(file))
    lake.run("put", "bench.shops", str(rows))
    cost = measure([lake.weir, "up", "--until-idle"], lake.env, [])
    totals.check("Weir", {"rows": lake.status("bench.shops")["table_rows"]}, {"rows": count})
    return cost


def partitions(setting: Setting) -> None:
    count, costs = setting.scaled(300_000), {}
    with ExitStack() as folders:
        for shops in (100, 3_000):
            scratches = (folders.enter_context(setting.scratch()) for _ in range(setting.rounds))
            rounds = (load_shops(Lake(setting.weir, it), count, shops) for it in scratches)
            costs[f"{shops:,}"] = median(rounds)
    table(f"{count:,} rows", ["Partitions", *COSTS], [[it, *cells(costs[it])] for it in costs])
    few, many = (cost.cpu_seconds for cost in costs.values())
    setting.targets.at_most("3,000 partitions: CPU time against 100", many / few, 10, "×")
