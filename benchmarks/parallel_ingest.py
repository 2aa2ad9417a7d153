"""The speedup of `ingest` on two cores over one. Run as `python -m benchmarks.parallel_ingest`."""

import lzma
import os
import re
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from datetime import date, timedelta
from functools import partial
from pathlib import Path

EXAMPLES_DIRECTORY = Path(__file__).parents[1] / "examples"
RUNGRAPH = Path(sys.executable).with_name("rungraph")


@dataclass(frozen=True)
class IngestTimings:
    file_count: int
    megabytes: float
    one_core_seconds: float
    """The minimum wall time of the whole command over all repeats."""
    two_core_seconds: float

    @property
    def speedup(self) -> float:
        return self.one_core_seconds / self.two_core_seconds


def shift_dates(log: bytes, days: int) -> bytes:
    """Return `log` with its dates moved forward by `days`, so that it parses as a different run."""
    for day in sorted(set(re.findall(rb"\n(\d{4}-\d\d-\d\d)T", log)), reverse=True):
        shifted_day = date.fromisoformat(day.decode()) + timedelta(days)
        log = log.replace(day + b"T", f"{shifted_day}T".encode())
    return log


def write_copies(directory: Path, copy_count: int, pattern: str = "history-*") -> list[Path]:
    """Write each example log matching `pattern` to `directory` `copy_count` times, uncompressed and a day apart."""
    directory.mkdir(parents=True, exist_ok=True)
    paths = []
    for example in sorted(EXAMPLES_DIRECTORY.glob(f"{pattern}.log.xz")):
        log = lzma.decompress(example.read_bytes())
        for days in range(copy_count):
            paths.append(directory / f"{days:04}-{example.stem}")
            paths[-1].write_bytes(shift_dates(log, days))
    return sorted(paths)


def time_ingest(directory: Path, cores: list[int]) -> float:
    """Return the seconds to ingest `directory` with CPU affinity `cores` and the default number of jobs."""
    with tempfile.TemporaryDirectory() as store_directory:
        command = [
            str(RUNGRAPH),
            "ingest",
            "--store",
            f"{store_directory}/archive.db",
            "--stack",
            "eks",
            str(directory),
        ]
        set_affinity = partial(os.sched_setaffinity, 0, cores)
        start_time = time.perf_counter()
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL, preexec_fn=set_affinity)
        return time.perf_counter() - start_time


def measure_speedup(copy_count: int = 40, repeats: int = 2) -> IngestTimings:
    """Time `ingest` on one core and on two. Requires Linux, two idle cores and 33 MB of disk per copy."""
    cores = sorted(os.sched_getaffinity(0))
    if len(cores) < 2:
        raise RuntimeError("comparing two cores with one needs two cores")
    with tempfile.TemporaryDirectory() as directory:
        paths = write_copies(Path(directory), copy_count)
        os.sync()  # Otherwise the kernel would still be flushing the files during the first timing.
        one_core_times, two_core_times = [], []
        for _ in range(repeats):
            one_core_times.append(time_ingest(Path(directory), cores[:1]))
            two_core_times.append(time_ingest(Path(directory), cores[:2]))
        megabytes = sum(path.stat().st_size for path in paths) / 1e6
        return IngestTimings(len(paths), megabytes, min(one_core_times), min(two_core_times))


if __name__ == "__main__":
    timings = measure_speedup()
    print(f"{timings.file_count} files, {timings.megabytes:,.0f} MB")
    print(f"one core {timings.one_core_seconds:.2f} s, two cores {timings.two_core_seconds:.2f} s", end="")
    print(f": {timings.speedup:.2f}x")
