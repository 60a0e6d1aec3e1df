"""The parts that count the requests which a fleet sends to its bucket."""

import asyncio
import json
import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from data import Batch
from fleet import SERVICES, feed, serving
from lake import Lake
from report import say, table
from servers import Cloud, cloud
from setting import Setting

# So long beside the work itself that the latency, divided by it, counts the requests in sequence.
LONG_DELAY_SECONDS = 1
LONE_FILES = 5
# No request for this long means that the fleet has done all it does for a file.
QUIET_SECONDS = 5
# A dataset counts as idle after three sweeps, and all that recurs does so within an hour.
SETTLING_SECONDS, IDLE_SECONDS = 120, 3_600
MONTH_SECONDS = 30 * 24 * 3_600


@contextmanager
def fleet(setting: Setting, delay: float, env: dict[str, str]) -> Iterator[tuple[Cloud, Lake]]:
    """Seven processes, whose requests all go through the proxy."""
    with setting.scratch() as folder, cloud(folder, delay) as servers:
        lake = Lake(setting.weir, folder, servers.env)
        commands = [[name] for name in [*SERVICES, "validator"]]
        with serving(lake, commands, lake.env | servers.delayed_env | env):
            yield servers, lake


def until_quiet(servers: Cloud) -> Counter[str]:
    """Waits until the fleet stops asking, and gives all that it has asked."""
    asked = None
    while asked != (asked := servers.requests()):
        time.sleep(QUIET_SECONDS)
    return asked


def kinds(made: Counter[str], per: float) -> str:
    return ", ".join(f"{count / per:.1f} {kind}" for kind, count in sorted(made.items()))


def lone(setting: Setting) -> None:
    say("one small file at a time")
    batch = setting.data.small_files(1 + LONE_FILES)
    made, sequences = [], []
    # Sweeps are the idle dataset's cost, and not the file's.
    with fleet(setting, LONG_DELAY_SECONDS, {"WEIR_SWEEP": "1h"}) as (servers, lake):
        before = until_quiet(servers)
        for earlier, file in enumerate(batch.files):
            [uploaded], heard = asyncio.run(feed(servers, lake, [file], 0, earlier))
            sequences.append(int((min(heard.values()) - uploaded) / LONG_DELAY_SECONDS))
            made.append((after := until_quiet(servers)) - before)
            before = after
        lake.check(batch)
    # The first also makes the tables.
    total, sequence = sum(made[1:], Counter[str]()), statistics.median(sequences[1:])
    each = total.total() / LONE_FILES
    header = ["Requests", "In sequence before `Published`"]
    table("A lone small file", header, [[f"{each:.1f}: {kinds(total, LONE_FILES)}", f"{sequence}"]])
    setting.targets.at_most("A lone file: requests", each, 35, "")
    setting.targets.at_most("A lone file: requests in sequence", sequence, 18, "")


def work_off(servers: Cloud, lake: Lake, batch: Batch) -> Counter[str]:
    """Uploads all of `batch` at once, and gives the requests that the fleet made for it."""
    before = until_quiet(servers)
    asyncio.run(feed(servers, lake, batch.files, 0))
    made = until_quiet(servers) - before
    lake.check(batch)
    return made


def burst(setting: Setting) -> None:
    count = setting.scaled(1_440)
    say(f"a burst of {count:,} files")
    with fleet(setting, 0, {}) as (servers, lake):
        made = work_off(servers, lake, setting.data.small_files(count))
    each = made.total() / count
    table(
        f"A burst of {count:,} files", ["Requests a file"], [[f"{each:.1f}: {kinds(made, count)}"]]
    )
    setting.targets.at_most("A burst: requests a file", each, 8, "")


def idle(setting: Setting) -> None:
    seconds = setting.scaled(IDLE_SECONDS)
    say(f"an idle dataset, for {seconds} s")
    with fleet(setting, 0, {}) as (servers, lake):
        work_off(servers, lake, setting.data.small_files(10))
        time.sleep(SETTLING_SECONDS)
        before = servers.requests()
        time.sleep(seconds)
        made = servers.requests() - before
        prices = json.loads(lake.run("cost", "--print-prices"))
    # Deleting is free.
    paid = sum(made[kind] * prices.get(f"thousand_{kind}", 0) / 1_000 for kind in made)
    month = paid * MONTH_SECONDS / seconds
    row = [kinds(made, seconds / 3_600), f"${month:.2f}"]
    table("An idle fleet with one dataset", ["Requests an hour", "A month"], [row])
    setting.targets.at_most("An idle dataset: a month of requests", month, 0.75, " USD")
