"""Each job at ten times its usual size, to see that a process stays within `--memory`."""

from collections.abc import Iterator
from contextlib import contextmanager

from lake import DATASET, Lake
from local import COSTS, cells, load_shops, reject_and_repeat
from measure import Cost, measure
from queries import QUERIES, weir_sql
from report import say, table
from setting import Setting


@contextmanager
def limited(setting: Setting, mode: str = "append") -> Iterator[Lake]:
    with setting.scratch() as folder:
        yield Lake(setting.weir, folder, {"WEIR_MEMORY": f"{setting.memory_mb}MB"}, mode)


def jobs(setting: Setting) -> Iterator[tuple[str, Cost]]:
    data, files, rows = setting.data, setting.scaled(14_400), setting.scaled(3_000_000)
    with limited(setting) as lake:
        yield f"{files:,} files of 100 rows", lake.load(data.small_files(files))
    with limited(setting) as lake:
        yield f"{rows:,} rows over 3,000 partitions", load_shops(lake, rows, 3_000)
    with limited(setting) as lake:
        yield "Ten months as one file", lake.load(data.ten_months_as_one())
        yield "`weir audit`", measure([setting.weir, "audit"], lake.env, [])
        queries = (measure(weir_sql(setting, it), lake.env, []) for it in QUERIES.values())
        yield "The largest of ten queries", max(queries, key=lambda cost: cost.peak_bytes)
        lake.define("sort_by: [account_iban]\n")
        yield "Sorting by account", measure([setting.weir, "compact", DATASET], lake.env, [])
    with limited(setting, "upsert") as lake:
        yield "Ten months into an upsert table", lake.load(data.ten_months())
        yield "Then 1,000 keys all over them", lake.load(data.amendment(0))
    yield from reject_and_repeat(setting, data.ten_months(), data.ten_months_as_one()).items()


def memory(setting: Setting) -> None:
    rows, limit = [], setting.memory_mb
    for job, cost in jobs(setting):
        say(f"{job}: {', '.join(cells(cost))}")
        rows.append([job, *cells(cost)])
        setting.targets.at_most(f"{job}: peak memory", cost.peak_bytes / 1e6, limit, " MB")
    table(f"Ten times the usual, with WEIR_MEMORY={limit}MB", ["", *COSTS], rows)
