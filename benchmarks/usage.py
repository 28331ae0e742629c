"""CPU and memory of process trees, from /proc."""

import contextlib
import os
import re
import resource
import subprocess
import time
from pathlib import Path


def _stats():
    stats = {}
    for file in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            stats[int(file.parent.name)] = file.read_text().rsplit(")", 1)[1].split()
    return stats


def family(pids, stats=None):
    stats, found = stats or _stats(), list(pids)
    for pid in found:
        found += [child for child, stat in stats.items() if int(stat[1]) == pid]
    return found


def cpu_seconds(pids):
    """With their descendants, living or reaped."""
    stats = _stats()
    return sum(int(ticks) for pid in family(pids, stats) for ticks in stats[pid][11:15]) / os.sysconf("SC_CLK_TCK")


def memory_mb(pids):
    """PSS."""
    total = 0
    for pid in family(pids):
        with contextlib.suppress(OSError, TypeError):
            total += int(re.search(r"^Pss: +(\d+)", Path(f"/proc/{pid}/smaps_rollup").read_text(), re.M)[1])
    return total / 1024


def peak_mb(pids, is_over):
    peak = memory_mb(pids)
    while not is_over():
        peak = max(peak, memory_mb(pids))
    return peak


def descriptors(pids):
    return sum(len(os.listdir(f"/proc/{pid}/fd")) for pid in family(pids))


def cost(pids, work):
    before = cpu_seconds(pids)
    work()
    return cpu_seconds(pids) - before


def timed(argv, **options):
    """CPU and wall seconds of a command."""
    before, began = resource.getrusage(resource.RUSAGE_CHILDREN), time.monotonic()
    done = subprocess.run(list(map(str, argv)), stdout=subprocess.DEVNULL, **options)
    wall, after = time.monotonic() - began, resource.getrusage(resource.RUSAGE_CHILDREN)
    assert done.returncode in ((0, 1, 2) if argv[0] == "bogofilter" else (0,))
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime, wall
