"""Times a command in a process of its own. POSIX only."""

import subprocess
import sys
from typing import NamedTuple

# A process's peak memory starts from its parent's, so each command is given a small parent.
LAUNCHER = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


class Run(NamedTuple):
    seconds: float
    peak_gb: float
    progress: str


def python(*arguments):
    command = [sys.executable, "-c", LAUNCHER, sys.executable, *map(str, arguments)]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    seconds, kilobytes = map(float, done.stdout.split()[-2:])
    return Run(seconds, kilobytes / 1e6, done.stderr)


def finesse(*arguments):
    return python("-m", "finesse_sde", *arguments)
