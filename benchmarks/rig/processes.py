"""Start a server, and read its CPU time and memory. Linux only."""

import contextlib
import os
import shlex
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from benchmarks.rig.workload import HOME

PYTHON = shlex.quote(sys.executable)
_QUIET = {"VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1", "VLLM_HOST_IP": "127.0.0.1"}


@contextlib.contextmanager
def started(command: str, **environment: str) -> Iterator[subprocess.Popen[bytes]]:
    with (HOME / "target.log").open("a") as log:
        env = os.environ | _QUIET | environment
        process = subprocess.Popen(shlex.split(command), env=env, stdout=log, stderr=log, start_new_session=True)
    try:
        yield process
    finally:
        for number in (signal.SIGTERM, signal.SIGKILL):  # only the process group made above
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, number)
            with contextlib.suppress(subprocess.TimeoutExpired):
                process.wait(3)


def gateway_command(backend_port: int, port: int) -> str:
    model = shlex.quote(str(HOME / "data" / "model"))
    return f"{PYTHON} -m gateway serve --model {model} --backend-url http://127.0.0.1:{backend_port} --port {port}"


def cpu_seconds(pid: int) -> float:
    """User and system time of a process, its threads and its live descendants, from their CPU clocks."""
    total = 0.0
    for member in _family(pid):
        with contextlib.suppress(OSError):
            total += time.clock_gettime((~member << 3) | 2)
    return total


def rss_mb(pid: int) -> float:
    pages = 0
    for member in _family(pid):
        with contextlib.suppress(OSError):
            pages += int(Path(f"/proc/{member}/statm").read_text().split()[1])
    return pages * os.sysconf("SC_PAGE_SIZE") / 2**20


def _family(pid: int) -> list[int]:
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with contextlib.suppress(OSError):
            for child in children.read_text().split():
                found += _family(int(child))
    return found
