"""The gateway's CPU cost beside other chat frontends. Every reply is checked against its script.

S: 64 streams at 50 tokens/s. K: 1,000 streams at 20. A: an agent's turns at 32k tokens.
C: the same with a cold cache. T: tiny requests. H: 500 streams, each with a 32k-token history of its own.

All targets run at once and take turns, so that a machine whose speed drifts treats them alike.
"""

import argparse
import asyncio
import contextlib
import itertools
import resource
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import httpx
import uvloop

from benchmarks.rig import client, workload
from benchmarks.rig.processes import PYTHON, cpu_seconds, gateway_command, rss_mb, started
from benchmarks.rig.workload import HOME, Json

FIRST_PORT = 18320  # each target takes three: its own, its backend's and its engine's
MEMORY_LOADS = "KH"


class Target(NamedTuple):
    name: str
    port: int
    pids: list[int]  # the processes whose CPU counts


def load_for(name: str, seed: int) -> tuple[str, int, list[Json], list[Json]]:
    """The script, the concurrency, the requests that warm a cache, and those that are measured."""
    if name == "A":
        first, *rest = workload.agent_turns(seed, 21)
        return "short", 1, [first], rest
    if name == "C":
        return "short", 1, [], [next(workload.agent_turns(f"{seed}/{n}", 1)) for n in range(10)]
    if name == "H":
        paced = {"max_tokens": workload.max_tokens("long", 20)}
        return "long", 500, [], [next(workload.agent_turns(f"held/{n}", 1)) | paced for n in range(500)]
    script, rate, streams, count = {"S": ("long", 50, 64, 64), "K": ("long", 20, 1000, 1000), "T": ("tiny", 0, 1, 300)}[
        name
    ]
    return script, streams, [], [workload.simple(script, rate)] * count


async def send(port: int, bodies: list[Json], concurrency: int) -> list[client.Reply]:
    requests = [client.http_request(port, "/v1/chat/completions", body) for body in bodies]
    return await asyncio.wait_for(client.run(port, requests, concurrency), 180)


async def measure(name: str, seed: int, target: Target) -> tuple[float, float]:
    """µs for a token (S, K, H) or ms for a request, and the peak memory."""
    key, concurrency, primer, bodies = load_for(name, seed)
    script = workload.load_scripts(HOME / "data")[key]
    _, port, pids = target
    await send(port, primer, 1)
    before, load, peak = sum(map(cpu_seconds, pids)), asyncio.ensure_future(send(port, bodies, concurrency)), 0.0
    while not load.done():
        await asyncio.wait([load], timeout=1)
        peak = max(peak, rss_mb(pids[0]))
    await asyncio.sleep(0.05)  # what is done after the last byte counts too
    each = (sum(map(cpu_seconds, pids)) - before) / len(bodies)
    for reply in load.result():
        client.check(reply, script)
    return each / len(script["ids"]) * 1e6 if name in "SKH" else each * 1e3, peak


def seconds_until_ready(port: int) -> float:
    begun = time.monotonic()
    while time.monotonic() - begun < 90:
        with contextlib.suppress(OSError):
            if uvloop.run(send(port, [workload.simple("tiny")], 1))[0].reads[0][1].startswith(b"HTTP/1.1 200"):
                return time.monotonic() - begun
        time.sleep(0.05)
    sys.exit(f"The target never answered. See {HOME / 'target.log'}")


def vllm_command(program: str | Path, port: int, engine_port: int) -> str:
    return (
        f"{program} serve {HOME}/data/model --served-model-name bench --host 127.0.0.1 --port {port} "
        f"--data-parallel-size-local 0 --data-parallel-address 127.0.0.1 --data-parallel-rpc-port {engine_port} "
        "--tool-call-parser hermes"
    )


@contextlib.contextmanager
def running(name: str, port: int, vllm: str) -> Iterator[list[int]]:
    """Runs one target at its best, and gives the processes whose CPU counts."""
    backend_port, engine_port = port + 1, port + 2
    engine = f"{PYTHON} -m benchmarks.rig.fake_engine --rpc-port {engine_port}"
    python_flags = "--enable-auto-tool-choice --disable-uvicorn-access-log"
    with contextlib.ExitStack() as stack:

        def start(command: str) -> int:
            return stack.enter_context(started(command, VLLM_USE_FASTOKENS="1")).pid

        if name == "gateway":
            start(f"{PYTHON} -m benchmarks.rig.replay_backend --port {backend_port}")
            time.sleep(2)
            yield [start(gateway_command(backend_port, port))]
        elif name == "smg":
            router = start(
                f"{_smg()} launch --host 127.0.0.1 --port {port} --prometheus-host 127.0.0.1 "
                f"--prometheus-port {backend_port} --enable-igw --backend vllm --model-path {HOME}/data/model "
                "--policy passthrough --disable-retries --disable-circuit-breaker --tool-call-parser qwen "
                "--reasoning-parser qwen3 --log-level warn --tokenizer-cache-enable-l1"
            )
            _attach_engine(port, engine_port)
            start(engine)
            yield [router]
        else:
            start(engine)
            if name == "vllm-rs":
                yield [start(f"{vllm_command(_vllm_rs(), port, engine_port)} --reasoning-parser qwen3")]
            elif name == "vllm":
                yield [start(f"{vllm_command(vllm, port, engine_port)} --reasoning-parser qwen3 {python_flags}")]
            else:
                yield [
                    start(gateway_command(backend_port, port)),
                    start(f"{vllm_command(vllm, backend_port, engine_port)} {python_flags}"),
                ]


def _smg() -> Path:
    if not (HOME / "smg/bin/smg").exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "smg"], check=True)
        subprocess.run([HOME / "smg/bin/pip", "install", "-q", "smg==1.13.0"], check=True)
    return HOME / "smg/bin/smg"


def _attach_engine(port: int, engine_port: int) -> None:
    sockets = HOME / "data" / "smg"
    sockets.mkdir(0o700, exist_ok=True)
    for stale in sockets.iterdir():
        stale.unlink()
    worker = {"url": f"ipc://{sockets}/engine", "runtime_type": "vllm", "models": [{"id": "bench"}]}
    worker["zmq_handshake_address"] = f"tcp://127.0.0.1:{engine_port}"
    with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as http:
        http.post(f"http://127.0.0.1:{port}/workers", json=worker).raise_for_status()


def _vllm_rs() -> Path:
    """The Rust frontend ships inside vLLM's wheel."""
    program = HOME / "vllm/vllm-rs"
    if not program.exists():
        subprocess.run(
            [sys.executable, "-m", "pip", "download", "-q", "--no-deps", "vllm==0.33.0"], cwd=HOME, check=True
        )
        (wheel,) = HOME.glob("vllm-*.whl")
        zipfile.ZipFile(wheel).extract("vllm/vllm-rs", HOME)
        program.chmod(0o755)
        wheel.unlink()
    return program


def compare(names: list[str], loads: list[str], repeats: int, vllm: str) -> None:
    with contextlib.ExitStack() as stack:
        targets = []
        for name, port in zip(names, itertools.count(FIRST_PORT, 3), strict=False):
            targets.append(Target(name, port, stack.enter_context(running(name, port, vllm))))
            print(f"{name}: ready after {seconds_until_ready(port):.1f} s", flush=True)
            uvloop.run(send(port, [workload.simple("long"), workload.simple("tiny")] * 8, 4))
        for load in loads:
            print(load, "µs for a token" if load in "SKH" else "ms for a request", flush=True)
            seeds = range(repeats * (3 if load in "ACT" else 1))
            rounds = [[uvloop.run(measure(load, seed, target)) for target in targets] for seed in seeds]
            first = statistics.median(results[0][0] for results in rounds)
            for name, results in zip(names, zip(*rounds, strict=True), strict=True):
                costs, peaks = zip(*results, strict=True)
                cost = statistics.median(costs)
                spread = f"[{min(costs):.2f}-{max(costs):.2f}]"
                print(
                    f"  {name:8}{cost:7.2f} {spread:16}{cost / first:5.2f} times the first, {max(peaks):.0f} MB",
                    flush=True,
                )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vllm", help="a vllm command (0.32 or 0.33, with fastokens): adds the targets vllm and chain")
    parser.add_argument("--targets", nargs="+", choices=["gateway", "vllm-rs", "smg", "vllm", "chain"])
    parser.add_argument("--workloads", default="SACTKH", help="K and H run once, each on a new gateway")
    parser.add_argument("--repeats", type=int, default=5, help="of S; the short workloads get three times as many")
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    workload.prepare()
    names = options.targets or ["gateway", "vllm-rs", "smg", *(["vllm", "chain"] if options.vllm else [])]
    if shared := [load for load in options.workloads if load not in MEMORY_LOADS]:
        compare(names, shared, options.repeats, options.vllm)
    for load in MEMORY_LOADS:
        if load in options.workloads:
            compare(["gateway"], [load], 1, options.vllm)


if __name__ == "__main__":
    main()
