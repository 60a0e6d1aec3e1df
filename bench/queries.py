"""The parts that read tables: usual queries, a point query, and an audit."""

import csv
import io
import statistics
import subprocess
import sys
from pathlib import Path

from deltalake import DeltaTable

from lake import DATASET, Lake, plain_env
from local import COSTS, cells
from measure import Cost, measure, median
from report import duration, megabytes, say, table
from setting import Setting

QUERIES = {
    "a count with a filter": "SELECT count(*) FROM t WHERE amount < -100 AND currency = 'EUR'",
    "sums by month and currency": """SELECT CAST(month AS int), currency, sum(amount) FROM t
        GROUP BY 1, 2""",
    "the ten largest": "SELECT transaction_id FROM t ORDER BY amount DESC, 1 LIMIT 10",
    "distinct customers by city": "SELECT city, count(DISTINCT customer_id) FROM t GROUP BY 1",
    "the busiest accounts": """SELECT account_iban, count(*) FROM t
        GROUP BY 1 ORDER BY 2 DESC, 1 LIMIT 10""",
    "a search in text": "SELECT count(*) FROM t WHERE description LIKE '%Heron Cycles%'",
    "one row by its key": "SELECT amount FROM t WHERE transaction_id = 'none'",
    "sums by day": "SELECT booking_date, kind, sum(amount) FROM t GROUP BY 1, 2",
    "a running sum by account": """SELECT max(balance) FROM (SELECT sum(amount) OVER (
        PARTITION BY account_iban ORDER BY transaction_timestamp) AS balance FROM t)""",
    "a join with an average by customer": """SELECT count(*) FROM t a JOIN (
        SELECT customer_id, avg(CAST(amount AS double)) AS usual FROM t GROUP BY 1
        ) b USING (customer_id) WHERE amount < 3 * usual - 0.00001""",
}
PEER = Path(__file__).parent / "peers" / "query_duckdb.py"


def answer(command: list[str | Path], env: dict[str, str]) -> list[list[str]]:
    printed = subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout
    return sorted(list(csv.reader(io.StringIO(printed)))[1:])


def weir_sql(setting: Setting, query: str) -> list[str | Path]:
    return [setting.weir, "sql", "--format=csv", query.replace("FROM t", f"FROM {DATASET}")]


def sql(setting: Setting) -> None:
    rows, speeds = [], []
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder)
        lake.load(setting.data.month())
        files = DeltaTable(lake.status()["table_uri"]).file_uris()
        for name, query in QUERIES.items():
            say(name)
            ours = weir_sql(setting, query)
            theirs: list[str | Path] = [sys.executable, PEER, query, *files]
            if answer(ours, lake.env) != answer(theirs, plain_env()):
                raise SystemExit(f"bench: Weir and DuckDB disagree on {name}")
            weir, duckdb = (
                median(measure(command, lake.env, []) for _ in range(setting.rounds)).seconds
                for command in (ours, theirs)
            )
            speeds.append(duckdb / weir)
            rows.append([name, duration(weir), duration(duckdb), f"{speeds[-1]:.2f}×"])
    table("Queries on the month", ["", "Weir", "DuckDB", "Speed against DuckDB"], rows)
    mean = statistics.geometric_mean(speeds)
    setting.targets.at_least("Queries: mean speed against DuckDB", mean, 1, "×")
    setting.targets.at_least("Queries: the least of them", min(speeds), 0.7, "×")


def bytes_read(lake: Lake, query: str) -> int:
    plan = lake.run("sql", "--format=csv", f"EXPLAIN ANALYZE {query}")
    number, unit = plan.split("bytes_scanned=")[1].split(",")[0].partition(" ")[::2]
    return int(float(number) * 1024 ** ["B", "KB", "MB", "GB"].index(unit))


def sort(setting: Setting) -> None:
    account = setting.data.sample()["account_iban"][0]
    query = f"SELECT * FROM {DATASET} WHERE account_iban = '{account}'"
    say("ten months, sorted by account")
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, {"WEIR_MEMORY": f"{setting.memory_mb}MB"})
        lake.load(setting.data.ten_months())
        before, found = bytes_read(lake, query), sorted(lake.run("sql", "--format=csv", query))
        lake.define("sort_by: [account_iban]\n")
        cost = measure([setting.weir, "compact", DATASET], lake.env, [])
        if sorted(lake.run("sql", "--format=csv", query)) != found:
            raise SystemExit("bench: sorting has changed the rows")
        after, delta = bytes_read(lake, query), DeltaTable(lake.status()["table_uri"])
        size = sum(Path(file).stat().st_size for file in delta.file_uris())
    table(
        "One account's rows in ten months",
        ["Read before", "Read with `sort_by`", "The table", *(f"Sorting: {it}" for it in COSTS)],
        [[megabytes(before), megabytes(after), megabytes(size), *cells(cost)]],
    )
    setting.targets.at_most("A point query: share of the bytes", 100 * after / size, 5, "%")


def audit(setting: Setting) -> None:
    say("an audit of ten months")
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, {"WEIR_MEMORY": f"{setting.memory_mb}MB"})
        costs: dict[str, Cost] = {"The load": lake.load(setting.data.ten_months())}
        audits = (measure([setting.weir, "audit"], lake.env, []) for _ in range(setting.rounds))
        costs["`weir audit`"] = median(audits)
    table("An audit of ten months", ["", *COSTS], [[it, *cells(costs[it])] for it in costs])
    load, audited = (cost.cpu_seconds for cost in costs.values())
    setting.targets.at_most("An audit: CPU time against the load", audited / load, 0.5, "×")


def long_audit(setting: Setting) -> None:
    count, limit = setting.scaled(50_000), setting.memory_mb
    say(f"an audit of {count:,} deliveries")
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, {"WEIR_MEMORY": f"{limit}MB"})
        costs = {"The load": lake.load(setting.data.small_files(count, each=2))}
        costs["`weir audit`"] = measure([setting.weir, "audit"], lake.env, [])
    table(f"{count:,} deliveries", ["", *COSTS], [[it, *cells(costs[it])] for it in costs])
    peak = max(cost.peak_bytes for cost in costs.values())
    setting.targets.at_most(f"{count:,} deliveries: peak memory", peak / 1e6, limit, " MB")
