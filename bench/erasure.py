"""What it costs to erase a thousand people from the month."""

import json

import polars as pl

from lake import DATASET, Lake
from local import COSTS, cells
from measure import Cost, measure, median
from report import say, table
from setting import Setting


def load_and_erase(setting: Setting, customers: pl.Series) -> tuple[Cost, Cost]:
    with setting.scratch() as folder:
        env = {"WEIR_SECRET": "the benchmark's secret", "WEIR_MEMORY": f"{setting.memory_mb}MB"}
        lake, values = Lake(setting.weir, folder, env), folder / "customers.txt"
        values.write_text("\n".join(customers))
        loading = lake.load(setting.data.month())
        erase = ["erase", "customer_id", "--values-from", str(values), "--reason", "bench", "--yes"]
        erasing = measure([setting.weir, *erase], lake.env, [])
        left = pl.read_delta(lake.status()["table_uri"], columns=["customer_id"])["customer_id"]
        rows = json.loads(lake.run("erase", "--verify", "--json"))["erasures"][0]["datasets"][0][
            "rows"
        ]
        if rows < len(customers) or left.is_in(customers.to_list()).any():
            raise SystemExit(f"bench: {DATASET} still has customers that were to be erased")
        say(f"erasing {rows:,} rows: {', '.join(cells(erasing))}")
        return loading, erasing


def erasure(setting: Setting) -> None:
    used = pl.read_csv(setting.data.month().files[0], columns=["customer_id"], infer_schema=False)
    customers = (
        used["customer_id"].drop_nulls().unique().sort().sample(setting.scaled(1_000), seed=1)
    )
    rounds = [load_and_erase(setting, customers) for _ in range(setting.rounds)]
    loading, erasing = (median(costs) for costs in zip(*rounds, strict=True))
    table(
        f"Erasing {len(customers):,} customers from the month",
        ["", *COSTS],
        [["the load", *cells(loading)], ["the erasure, with its search", *cells(erasing)]],
    )
    setting.targets.at_most(
        "An erasure: time against the load", erasing.seconds / loading.seconds, 5, "×"
    )
    setting.targets.at_most(
        "An erasure: peak memory", erasing.peak_bytes / 1e6, setting.memory_mb, " MB"
    )
