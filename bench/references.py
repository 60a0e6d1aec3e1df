"""What `references` costs a load."""

from contextlib import ExitStack
from pathlib import Path

import polars as pl

from data import Batch
from lake import Lake
from local import COSTS, cells
from measure import Cost, median
from report import say, table
from setting import Setting

CUSTOMERS = """name: bench.customers
columns: [{name: customer_id, type: string}]
key: [customer_id]
"""
COLUMN = "{name: customer_id, type: string, "


def load(setting: Setting, folder: Path, month: Batch, customers: Path, refers: bool) -> Cost:
    """Loads the month beside a table of customers, which a new process has yet to read."""
    lake = Lake(setting.weir, folder)
    (folder / "customers.yaml").write_text(CUSTOMERS)
    lake.run("apply", str(folder / "customers.yaml"))
    lake.land(Batch([customers], {}), "bench.customers")
    lake.run("up", "--until-idle")
    if refers:
        file = lake.write_definition("")
        reference = "references: bench.customers.customer_id, "
        file.write_text(file.read_text().replace(COLUMN, COLUMN + reference))
        lake.run("apply", str(file))
    cost = lake.load(month)
    say(f"{'with' if refers else 'without'} the reference: {', '.join(cells(cost))}")
    return cost


def references(setting: Setting) -> None:
    month, count = setting.data.month(), setting.scaled(1_000_000)
    used = pl.read_csv(month.files[0], columns=["customer_id"], infer_schema=False)
    used = used.drop_nulls().unique()
    others = {"customer_id": [f"other-{n}" for n in range(count - len(used))]}
    # Nothing is deleted until the end, as a disk can be slow to make files just after that.
    with ExitStack() as folders:
        customers = folders.enter_context(setting.scratch()) / "customers.csv"
        pl.concat([used, pl.DataFrame(others, schema=used.schema)]).write_csv(customers)
        rounds = [
            [
                load(setting, folders.enter_context(setting.scratch()), month, customers, refers)
                for refers in (False, True)
            ]
            for _ in range(setting.rounds)
        ]
    plain, referring = (median(costs) for costs in zip(*rounds, strict=True))
    table(
        f"A month whose customers are looked up among {count:,}",
        ["", *COSTS],
        [["without `references`", *cells(plain)], ["with it", *cells(referring)]],
    )
    slower = referring.seconds / plain.seconds
    setting.targets.at_most("A reference: time against the plain load", slower, 1.25, "×")
