"""Shared by the scripts: timers, process helpers and the report on targets."""

import json
import math
import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

from citewell import Citewell

ROOT = Path(__file__).parents[1]
ROUND_COUNT = 3
COMMAND = Path(sys.executable).with_name("citewell")
# A process's peak memory starts at its parent's, so a small intermediate process starts the measured one.
_MEASURE_SCRIPT = """
import json, resource, subprocess, sys, time
started = time.perf_counter()
output = subprocess.check_output(sys.argv[1:], text=True)
peak = resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
print(json.dumps([time.perf_counter() - started, peak, output]))
"""


@dataclass(frozen=True, kw_only=True)
class Target:
    name: str
    value: float
    minimum: float = -math.inf
    maximum: float = math.inf

    @property
    def is_met(self):
        return self.minimum <= self.value <= self.maximum


def report_targets(targets):
    """Print each value beside its bound, and exit 1 if a target is not met."""
    print()
    for target in targets:
        bound = f"at least {target.minimum:.3g}" if target.maximum == math.inf else f"at most {target.maximum:.3g}"
        print(f"{target.name:62} {target.value:7.3g}  {bound:15} {'met' if target.is_met else 'SHORT'}")
    sys.exit(0 if all(target.is_met for target in targets) else 1)


def time_call(function, *arguments):
    """Return the elapsed seconds and the result."""
    start_time = time.perf_counter()
    result = function(*arguments)
    return time.perf_counter() - start_time, result


def measure_seconds(function, *arguments):
    return time_call(function, *arguments)[0]


def compute_median_ms(durations):
    """`durations` are in seconds. If there are none, the result is NaN, which meets no target."""
    return 1000 * statistics.median(list(durations) or [math.nan])


def create_environment(home):
    """One client simulates all askers, so the rate limit is lifted."""
    return os.environ | {"CITEWELL_HOME": str(home), "CITEWELL_ACCESS__REQUESTS_PER_MINUTE": str(10**9)}


def measure_process(command_line, environment=None):
    """Return the elapsed seconds, peak megabytes and output of a new process."""
    return json.loads(subprocess.check_output([sys.executable, "-c", _MEASURE_SCRIPT, *command_line], env=environment))


@contextmanager
def open_warm_workspace(home):
    """Yield a new workspace whose models are loaded."""
    with TemporaryDirectory() as directory, Citewell(home=home) as citewell:
        Path(directory, "first.md").write_text("휴가를 준다. Leave is paid.", "utf-8")
        citewell.sync(directory)
        citewell.warm_up()
        yield citewell


@contextmanager
def run_server(home):
    """Run `citewell serve` on a free port, and yield its URL."""
    command_line = [COMMAND, "serve", "--port", "0"]
    with subprocess.Popen(command_line, env=create_environment(home), stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().split()[-1]
        finally:
            server.terminate()
