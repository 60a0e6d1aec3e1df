"""What both peers do around their query: keep the raw bytes, commit to Delta and flush.

Each is run as `SCRIPT INPUT_FOLDER OUTPUT_FOLDER`, and leaves `raw/`, `table/` and `aside.parquet`.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from deltalake import Schema
from deltalake.transaction import AddAction, create_table_with_add_actions

COLUMNS = {
    "transaction_id": "string",
    "account_iban": "string",
    "customer_id": "string",
    "counterparty_iban": "string",
    "counterparty_name": "string",
    "amount": "decimal(18,2)",
    "currency": "string",
    "transaction_timestamp": "timestamp",
    "booking_date": "date",
    "kind": "string",
    "channel": "string",
    "category": "string",
    "country": "string",
    "city": "string",
    "description": "string",
    "source_system": "string",
}
PARTITIONS = ["year", "month"]
# Both engines round what has too many decimals, so the text is checked first.
AMOUNT = r"^-?[0-9]+(\.[0-9]{1,2})?$"
# The fastest level, and the one that Weir uses.
ZSTD_LEVEL = 1

# Reads the files; writes the table's Parquet, and the rejected rows with their `reason`.
Query = Callable[[list[Path], Path, Path], None]


def flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    os.fsync(descriptor)
    os.close(descriptor)


def keep(file: Path, folder: Path) -> None:
    flush(shutil.copyfile(file, folder / file.name))


def struct(types: Mapping[str, object]) -> dict[str, object]:
    """The Delta type that has these fields."""
    fields = [{"name": n, "type": t, "nullable": True, "metadata": {}} for n, t in types.items()]
    return {"type": "struct", "fields": fields}


def commit(table: Path, files: Iterable[Path], types: Mapping[str, object]) -> None:
    """Commits the files where they lie, which is much quicker than passing rows to delta-rs."""
    adds = []
    for file in files:
        path = file.relative_to(table)
        partition = dict(folder.split("=") for folder in path.parent.parts)
        now = int(time.time() * 1e3)
        adds.append(AddAction(str(path), file.stat().st_size, partition, now, True, "{}"))
    schema = Schema.from_json(json.dumps(struct({**types, **dict.fromkeys(PARTITIONS, "integer")})))
    create_table_with_add_actions(str(table), schema, adds, partition_by=PARTITIONS)


def load(query: Query, types: Mapping[str, object] = COLUMNS) -> None:
    files, out = sorted(Path(sys.argv[1]).iterdir()), Path(sys.argv[2])
    raw, table, aside = out / "raw", out / "table", out / "aside.parquet"
    raw.mkdir()
    with ThreadPoolExecutor(16) as pool:
        # The raw bytes are copied while the query runs.
        copies = [pool.submit(keep, file, raw) for file in files]
        query(files, table, aside)
        list(pool.map(flush, [*table.rglob("*"), table, aside]))
        for copy in copies:
            copy.result()
        flush(raw)
        commit(table, table.rglob("*.parquet"), types)
        list(pool.map(flush, [*table.glob("_delta_log/*"), table / "_delta_log", table, out]))
    # Taking the engine's memory apart would only add to its time.
    os._exit(0)
