"""Progress on standard error, and results as Markdown on standard output."""

import sys
from dataclasses import dataclass, field


def say(text: str) -> None:
    print(f"bench: {text}", file=sys.stderr, flush=True)


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.0f} MB" if size >= 1e7 else f"{size / 1e6:.1f} MB"


def duration(seconds: float) -> str:
    return f"{seconds:.2f} s" if seconds >= 1 else f"{seconds * 1e3:.0f} ms"


def table(title: str, header: list[str], rows: list[list[str]]) -> None:
    lines = [f"| {' | '.join(row)} |" for row in [header, *rows]]
    lines.insert(1, "|---" * len(header) + "|")
    print(f"## {title}", "", *lines, "", sep="\n", flush=True)


@dataclass
class Targets:
    """How the results compare with what Weir aims at."""

    rows: list[list[str]] = field(default_factory=list)

    def at_least(self, what: str, found: float, target: float, unit: str) -> None:
        self.add(what, f"{found:,.2f}{unit}", f"at least {target:g}{unit}", found >= target)

    def at_most(self, what: str, found: float, target: float, unit: str) -> None:
        self.add(what, f"{found:,.2f}{unit}", f"at most {target:g}{unit}", found <= target)

    def add(self, what: str, found: str, target: str, is_met: bool) -> None:
        self.rows.append([what, found, target, "yes" if is_met else "**no**"])

    def print(self) -> None:
        if self.rows:
            table("Targets", ["Measure", "Found", "Target", "Met"], self.rows)
