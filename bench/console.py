"""The part that times the console's pages on a lake with much history."""

import http.client
import json
import statistics
import time

from lake import DATASET, Lake
from report import duration, say, table
from servers import background, free_ports, listens, wait_until
from setting import Setting

DELIVERIES, VISITS = 10_000, 5
# Half of all rows are rejected, and the loading must go on.
NO_BREAKER = "breaker: {min_share: 1}\n"


def visit(port: int, path: str) -> tuple[float, bytes]:
    began = time.perf_counter()
    connection = http.client.HTTPConnection("127.0.0.1", port)
    connection.request("GET", path)
    reply = connection.getresponse()
    body = reply.read()
    if reply.status != 200:
        raise SystemExit(f"bench: {path} answered {reply.status}:\n{body.decode()}")
    return time.perf_counter() - began, body


def pages(delivery: str, rejected: int) -> dict[str, str]:
    dataset = f"/datasets/{DATASET}"
    return {
        "Home": "/",
        "Dataset": dataset,
        "History": f"{dataset}/history",
        "Deliveries": f"{dataset}/deliveries",
        "One delivery": f"{dataset}/deliveries/{delivery}",
        "Quarantine": f"{dataset}/quarantine",
        "Quarantine, last page": f"{dataset}/quarantine?page={rejected // 25}",
        "Quarantine, one reason": f"{dataset}/quarantine?rule=allowed&column=currency",
        "Quarantine, by text": f"{dataset}/quarantine?cause=tbd",
        "Quarantine, one delivery": f"{dataset}/quarantine?delivery={delivery}",
        "Approvals": "/approvals",
    }


def console(setting: Setting) -> None:
    batch = setting.data.spoiled_files(setting.scaled(DELIVERIES))
    rejected = batch.totals["quarantined"]
    title = f"The console, with {len(batch.files):,} deliveries and {rejected:,} rejected rows"
    say(title)
    with setting.scratch() as folder:
        lake = Lake(setting.weir, folder, settings=NO_BREAKER)
        lake.load(batch)
        [port] = free_ports(1)
        serve = ["serve", "console", "--listen", f"127.0.0.1:{port}"]
        with background([setting.weir, *serve], lake.env, folder / "console.log"):
            wait_until("the console listens", lambda: listens(port))
            delivery = lake.lines("events", DATASET, "--json")[1]["deliveries"][0]
            times = {
                page: [visit(port, path)[0] for _ in range(VISITS * setting.rounds)]
                for page, path in pages(delivery, rejected).items()
            }
            listed = json.loads(visit(port, f"/api/v1/datasets/{DATASET}/quarantine")[1])
    if listed["total"] != rejected:
        raise SystemExit(f"bench: the console counts {listed['total']} rejected rows")
    rows = [
        [page, *map(duration, (seen[0], statistics.median(seen), max(seen)))]
        for page, seen in times.items()
    ]
    table(title, ["Page", "First visit", "Median", "Slowest"], rows)
    setting.targets.at_most("The console: slowest visit", max(map(max, times.values())), 1, " s")
