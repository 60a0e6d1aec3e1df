"""Follows one table, and adds a line to a report for each of its versions: exactly one, in order.

    pip install nats-py deltalake pyarrow
    python subscriber.py nats://127.0.0.1:4222 finance.transactions TABLE_URI report.csv

`weir describe` prints the table's URI. docs/subscribing.md explains each step.
"""

import asyncio
import sys
from dataclasses import dataclass
from pathlib import Path

import nats
import nats.errors
from deltalake import DeltaTable

# After this long without a message, the log is asked whether one was lost.
QUIET_SECONDS = 2


@dataclass
class Subscriber:
    """Follows one table. The report is its only state, so the two can never disagree."""

    broker: str
    dataset: str
    table_uri: str
    report: Path

    async def run(self) -> None:
        """Runs for ever, through outages of the broker."""
        client = await nats.connect(self.broker, max_reconnect_attempts=-1)
        table_id = str(DeltaTable(self.table_uri).metadata().id)
        while True:
            try:
                # Again after each silence, as a broker may come back empty.
                consumer = await client.jetstream().pull_subscribe(
                    f"weir.v1.published.{self.dataset}",
                    durable=f"report-{table_id}",
                    stream="WEIR_PUBLISHED",
                )
                try:
                    while True:
                        [message] = await consumer.fetch(1, timeout=QUIET_SECONDS)
                        # The body is a weir.v1.Published, but this header says all that we need.
                        table, version = (message.headers or {})["Nats-Msg-Id"].split(":")
                        if table == table_id:
                            self.advance_to(int(version))
                        # Last, so that a crash before this only brings the message again.
                        await message.ack()
                finally:
                    await consumer.unsubscribe()
            except TimeoutError:
                pass
            except nats.errors.Error as error:
                print(f"trying again: {error}", file=sys.stderr)
                await asyncio.sleep(1)
            # A lost message leaves a gap only if another follows it.
            self.advance_to(DeltaTable(self.table_uri).version())

    def advance_to(self, announced: int) -> None:
        """Does nothing for a repeat, and fills a gap first."""
        first = len(self.report.read_text().splitlines()) if self.report.exists() else 0
        if announced > first:
            print(f"a gap: versions {first} to {announced - 1} were not heard of", file=sys.stderr)
        for version in range(first, announced + 1):
            # That very version: the table may have moved on since.
            rows = DeltaTable(self.table_uri, version=version).to_pyarrow_dataset().count_rows()
            with self.report.open("a") as report:
                report.write(f"{version},{rows}\n")


if __name__ == "__main__":
    if len(sys.argv) != 5:
        sys.exit(__doc__)
    broker, dataset, table_uri, report = sys.argv[1:]
    asyncio.run(Subscriber(broker, dataset, table_uri, Path(report)).run())
