"""What every part of the benchmark is given."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from data import Data
from report import Targets


@dataclass
class Setting:
    weir: Path
    data: Data
    rounds: int
    scale: float
    memory_mb: int
    targets: Targets

    def scaled(self, count: int) -> int:
        return max(round(count * self.scale), 10)

    @contextmanager
    def scratch(self) -> Iterator[Path]:
        """An empty folder on the same disk as the data."""
        self.data.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix="scratch-", dir=self.data.folder.parent) as folder:
            yield Path(folder)
