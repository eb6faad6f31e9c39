"""Measuring a call or a command, and printing the figures as a Markdown table."""

import os
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, NamedTuple

COMMAND = [sys.executable, "-m", "fieldsteps"]


class Cost(NamedTuple):
    wall: float
    #: User and system seconds, over all threads.
    cpu: float
    #: Peak resident memory, which is known for commands only.
    megabytes: float | None = None
    result: Any = None


def time_call(call, repeats=1):
    """The cheapest of some runs of a function."""
    costs = []
    for _ in range(repeats):
        wall, cpu = time.perf_counter(), time.process_time()
        result = call()
        costs.append(Cost(time.perf_counter() - wall, time.process_time() - cpu, None, result))
    return min(costs, key=lambda cost: cost.cpu)


# A child starts with its parent's peak memory on Linux, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], check=True, stdout=subprocess.DEVNULL)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
megabytes = used.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)
print(time.perf_counter() - start, used.ru_utime + used.ru_stime, megabytes)
"""


def time_command(command, repeats=1, **environment):
    """The quickest of some runs of a command, start-up included."""
    costs = []
    for _ in range(repeats):
        run = subprocess.run(
            [sys.executable, "-c", _MEASURE, *map(str, command)],
            env=os.environ | environment,
            capture_output=True,
            text=True,
        )
        if run.returncode:
            raise RuntimeError(run.stderr)
        costs.append(Cost(*map(float, run.stdout.split())))
    return min(costs, key=lambda cost: cost.wall)


def reference_folder():
    """The reference data, or None: benchmarks then leave out what needs it."""
    folder = os.environ.get("FIELDSTEPS_REFERENCE")
    return Path(folder).resolve() if folder else None


def print_table(title, header, rows):
    """Print each row as it is measured."""
    print(f"\n### {title}\n\n| {' | '.join(header)} |\n|{'---|' * len(header)}", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(_cell, row))} |", flush=True)


def _cell(value):
    if isinstance(value, float):
        return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"
    return f"{value:,}" if isinstance(value, int) else "" if value is None else str(value)


def run_sections(sections, *arguments):
    """Call the functions named on the command line, or all of them."""
    known = {section.__name__: section for section in sections}
    if unknown := set(sys.argv[1:]) - set(known):
        sys.exit(f"There is no section {unknown.pop()}. Choose from: {', '.join(known)}.")
    for name in sys.argv[1:] or known:
        known[name](*arguments)
