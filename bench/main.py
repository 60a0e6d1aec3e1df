"""Measures Weir against Polars and DuckDB, and prints the results as Markdown."""

import argparse
import json
import os
import platform
import subprocess
from importlib.metadata import version
from pathlib import Path

import console
import costs
import erasure
import fleet
import history
import hundredfold
import joins
import local
import memory
import nested
import queries
import references
import snapshots
from data import Data
from report import Targets
from setting import Setting

PARTS = {
    part.__name__: part
    for part in (
        local.month,
        local.gzip,
        local.jsonl,
        nested.nested,
        references.references,
        local.files,
        local.tenfold,
        local.keys,
        local.upsert,
        local.spill,
        local.partitions,
        queries.sql,
        queries.sort,
        queries.audit,
        queries.long_audit,
        memory.memory,
        joins.join,
        snapshots.snapshots,
        history.replay,
        history.delete,
        history.dry_run,
        erasure.erasure,
        costs.lone,
        costs.burst,
        costs.idle,
        fleet.latency,
        fleet.distant,
        fleet.replicas,
        hundredfold.hundredfold,
        console.console,
    )
}


def options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="bench/run", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    add(
        "--weir",
        type=Path,
        metavar="FILE",
        help="the binary (default: build the one that is shipped)",
    )
    add("--rounds", type=int, default=3, metavar="N", help="how often to run each (default: 3)")
    add("--scale", type=float, default=1, metavar="X", help="shrinks the data, to try things out")
    add("--memory", type=int, default=512, metavar="MB", help="for some parts (default: 512)")
    add(
        "--data",
        type=Path,
        default=Path.home() / ".cache/weir/bench",
        metavar="DIR",
        help="where made data is kept, and lakes are put (default: ~/.cache/weir/bench)",
    )
    given = parser.parse_args()
    if unknown := [part for part in given.parts if part not in PARTS]:
        parser.error(f"there is no part {unknown[0]}; choose from {', '.join(PARTS)}")
    if given.rounds < 1 or given.scale <= 0:
        parser.error("--rounds and --scale must be above 0")
    if given.weir and not given.weir.is_file():
        parser.error(f"there is no binary at {given.weir}")
    return given


def build() -> Path:
    command = [
        "cargo",
        "build",
        "--profile=dist",
        "--locked",
        "--message-format=json-render-diagnostics",
    ]
    done = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True)
    if done.returncode != 0:
        raise SystemExit("bench: the build failed")
    artifacts = (json.loads(line).get("executable") for line in done.stdout.splitlines())
    return Path(next(filter(None, artifacts)))


def main() -> None:
    given = options()
    weir = (given.weir or build()).resolve()
    data = Data(given.data.resolve(), given.scale)
    setting = Setting(weir, data, given.rounds, given.scale, given.memory, Targets())

    memory_gib = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") / 2**30
    peers = ", ".join(f"{name} {version(name)}" for name in ("polars", "duckdb", "deltalake"))
    print(f"{platform.system()} on {platform.machine()}, {os.cpu_count()} cores, ", end="")
    print(f"{memory_gib:.0f} GiB; {peers}. Rounds: {given.rounds}. Scale: {given.scale:g}.\n")
    for part in given.parts or PARTS:
        PARTS[part](setting)
    setting.targets.print()


if __name__ == "__main__":
    main()
