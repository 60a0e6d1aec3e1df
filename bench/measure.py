"""Times a command, and notes its peak memory.

A child's peak starts at the size of the process that spawned it. So the benchmark, which holds
tables of its own, has this file spawn the command from a bare interpreter.
"""

import contextlib
import ctypes
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

PR_SET_CHILD_SUBREAPER = 36


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_bytes: float


def median(costs: Iterable[Cost]) -> Cost:
    return Cost(*map(statistics.median, zip(*costs, strict=True)))


def measure(command: Sequence[str | Path], env: Mapping[str, str], inputs: list[Path]) -> Cost:
    """Runs `command` with `inputs` in the page cache, and nothing waiting to be written."""
    for path in inputs:
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass
    os.sync()
    launcher: list[str | Path] = [sys.executable, "-I", "-S", __file__]
    done = subprocess.run([*launcher, *command], env=env, capture_output=True, text=True)
    if done.returncode != 0:
        raise SystemExit(f"bench: {command[0]} {command[1]} failed:\n{done.stderr}")
    return Cost(*json.loads(done.stdout))


if __name__ == "__main__":
    # A query has a process of its own, which may end just after the command does.
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_CHILD_SUBREAPER, 1)
    began = time.perf_counter()
    stdout_to_stderr = [(os.POSIX_SPAWN_DUP2, 2, 1)]
    child = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=stdout_to_stderr)
    _, status, usage = os.wait4(child, 0)
    seconds = time.perf_counter() - began
    usages = [usage]
    with contextlib.suppress(ChildProcessError):
        while True:
            usages.append(os.wait4(-1, 0)[2])
    peak_bytes = max(it.ru_maxrss for it in usages) * (1 if sys.platform == "darwin" else 1024)
    cpu_seconds = sum(it.ru_utime + it.ru_stime for it in usages)
    print(json.dumps(Cost(seconds, cpu_seconds, peak_bytes)))
    sys.exit(status != 0)
