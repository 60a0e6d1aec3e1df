"""The part that loads nested orders, against DuckDB."""

import json
import random
import sys
from collections import Counter
from pathlib import Path

import polars as pl

import totals
from data import Batch
from lake import Lake, plain_env
from local import COSTS, cells
from measure import Cost, measure, median
from report import megabytes, say, table
from rows import BIRDS, CHANNELS, TOWNS
from setting import Setting
from totals import Totals

DATASET = "bench.orders"
HERE = Path(__file__).parent


def invent(count: int, folder: Path) -> Totals:
    """Of every 1,000 orders, about 5 have a price that is none and about 2 come twice."""
    dice, made = random.Random(count), Counter[str]()
    with (folder / "orders.jsonl").open("w") as file:
        for number in range(count):
            items = [
                (dice.randint(1, 9), dice.randint(50, 20_000)) for _ in range(dice.randint(1, 5))
            ]
            lines = [
                {"sku": f"S{dice.randrange(20_000):05}", "qty": qty, "price": cents / 100}
                for qty, cents in items
            ]
            fate = dice.random()
            if fate < 0.005:
                lines[-1]["price"] = dice.choice(["free", 7.125])
                made["quarantined"] += 1
            else:
                made.update(published=1, cents=sum(qty * cents for qty, cents in items))
            time = ":".join(f"{dice.randrange(limit):02}" for limit in (24, 60, 60))
            order = {
                "order_id": f"{dice.getrandbits(96):024x}",
                "customer_id": dice.randrange(200_000),
                "placed_at": f"2026-03-{1 + 31 * number // count:02}T{time}Z",
                "lines": lines,
                "ship_to": {
                    "street": f"{dice.randint(1, 200)} {dice.choice(BIRDS)} Lane",
                    "city": dice.choice(TOWNS)[1],
                    "zip": f"{dice.randrange(100_000):05}",
                },
                "tags": {"channel": dice.choice(CHANNELS), "campaign": f"c{dice.randrange(40)}"},
            }
            is_repeated = fate > 0.998
            made["condemned"] += is_repeated
            text = json.dumps(order, ensure_ascii=False, separators=(",", ":"))
            file.write(f"{text}\n" * (1 + is_repeated))
    return dict(made)


def totals_of(delta: str) -> Totals:
    orders, line = pl.read_delta(delta, columns=["lines"])["lines"], pl.col("lines").struct
    cents = (line.field("qty") * line.field("price") * 100).sum()
    return {
        "published": len(orders),
        "cents": int(orders.explode().to_frame().select(cents).item()),
    }


def with_weir(setting: Setting, batch: Batch) -> Cost:
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, {"WEIR_MEMORY": f"{setting.memory_mb}MB"})
        lake.run("apply", str(HERE / "orders.yaml"))
        lake.land(batch, DATASET)
        cost = measure([setting.weir, "up", "--until-idle"], lake.env, batch.files)
        status = lake.status(DATASET)
        rejected = {fate: status["rows"][fate] for fate in ("quarantined", "condemned")}
        totals.check("Weir", totals_of(status["table_uri"]) | rejected, batch.totals)
        return cost


def with_duckdb(setting: Setting, batch: Batch) -> Cost:
    with setting.scratch() as folder:
        script, inputs = HERE / "peers/orders_with_duckdb.py", batch.files[0].parent
        cost = measure([sys.executable, script, inputs, folder], plain_env(), batch.files)
        found = totals_of(str(folder / "table")) | totals.rejected_by_peer(folder)
        totals.check("DuckDB", found, batch.totals)
        return cost


def nested(setting: Setting) -> None:
    count = setting.scaled(1_000_000)
    batch = setting.data.kept(f"orders-{count}", lambda folder: invent(count, folder))
    say("nested orders")
    rounds = [
        (with_weir(setting, batch), with_duckdb(setting, batch)) for _ in range(setting.rounds)
    ]
    weir, duckdb = map(median, zip(*rounds, strict=True))
    limit = setting.memory_mb
    table(
        f"{count:,} nested orders ({megabytes(batch.size)}), with WEIR_MEMORY={limit}MB",
        ["", *COSTS],
        [["Weir", *cells(weir)], ["DuckDB", *cells(duckdb)]],
    )
    speed = duckdb.seconds / weir.seconds
    setting.targets.at_least("Nested orders: speed against DuckDB", speed, 1, "×")
    setting.targets.at_most("Nested orders: peak memory", weir.peak_bytes / 1e6, limit, " MB")
