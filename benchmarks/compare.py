"""The gateway's CPU cost beside other chat frontends. Every reply is checked against its script.

S: 64 streams at 50 tokens/s. K: 1,000 streams at 20. A: an agent's turns at 32k tokens.
C: the same with a cold cache. T: tiny requests.
"""

import argparse
import asyncio
import contextlib
import resource
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from pathlib import Path

import httpx
import uvloop

from benchmarks.rig import client, workload
from benchmarks.rig.processes import PYTHON, cpu_seconds, gateway_command, rss_mb, started
from benchmarks.rig.workload import HOME, Json

PORT, BACKEND_PORT, ENGINE_PORT = 18301, 18302, 18303
ENGINE = f"{PYTHON} -m benchmarks.rig.fake_engine --rpc-port {ENGINE_PORT}"


def load_for(name: str, seed: int) -> tuple[str, int, list[Json], list[Json]]:
    """The script, the concurrency, the requests that warm a cache, and those that are measured."""
    if name == "A":
        first, *rest = workload.agent_turns(seed, 21)
        return "short", 1, [first], rest
    if name == "C":
        return "short", 1, [], [next(workload.agent_turns(f"{seed}/{n}", 1)) for n in range(10)]
    script, rate, streams, count = {"S": ("long", 50, 64, 64), "K": ("long", 20, 1000, 1000), "T": ("tiny", 0, 1, 300)}[
        name
    ]
    return script, streams, [], [workload.simple(script, rate)] * count


async def send(bodies: list[Json], concurrency: int) -> list[client.Reply]:
    requests = [client.http_request(PORT, "/v1/chat/completions", body) for body in bodies]
    return await asyncio.wait_for(client.run(PORT, requests, concurrency), 180)


async def measure(name: str, seed: int, pids: list[int]) -> tuple[float, float]:
    """µs for a token (S, K) or ms for a request, and the peak memory."""
    key, concurrency, primer, bodies = load_for(name, seed)
    script = workload.load_scripts(HOME / "data")[key]
    await send(primer, 1)
    before, load, peak = sum(map(cpu_seconds, pids)), asyncio.ensure_future(send(bodies, concurrency)), 0.0
    while not load.done():
        await asyncio.wait([load], timeout=1)
        peak = max(peak, rss_mb(pids[0]))
    await asyncio.sleep(0.05)  # what is done after the last byte counts too
    each = (sum(map(cpu_seconds, pids)) - before) / len(bodies)
    for reply in load.result():
        client.check(reply, script)
    return each / len(script["ids"]) * 1e6 if name in "SK" else each * 1e3, peak


def seconds_until_ready() -> float:
    begun = time.monotonic()
    while time.monotonic() - begun < 90:
        with contextlib.suppress(OSError):
            if uvloop.run(send([workload.simple("tiny")], 1))[0].reads[0][1].startswith(b"HTTP/1.1 200"):
                return time.monotonic() - begun
        time.sleep(0.05)
    sys.exit(f"The target never answered. See {HOME / 'target.log'}")


def vllm_command(program: str | Path, port: int) -> str:
    return (
        f"{program} serve {HOME}/data/model --served-model-name bench --host 127.0.0.1 --port {port} "
        f"--data-parallel-size-local 0 --data-parallel-address 127.0.0.1 --data-parallel-rpc-port {ENGINE_PORT} "
        "--tool-call-parser hermes"
    )


@contextlib.contextmanager
def target(name: str, vllm: str) -> Iterator[list[int]]:
    """Runs one target at its best, and gives the processes whose CPU counts."""
    python_flags = "--enable-auto-tool-choice --disable-uvicorn-access-log"
    with contextlib.ExitStack() as stack:

        def start(command: str) -> int:
            return stack.enter_context(started(command, VLLM_USE_FASTOKENS="1")).pid

        if name == "gateway":
            start(f"{PYTHON} -m benchmarks.rig.replay_backend --port {BACKEND_PORT}")
            time.sleep(2)
            yield [start(gateway_command(BACKEND_PORT, PORT))]
        elif name == "smg":
            router = start(
                f"{_smg()} launch --host 127.0.0.1 --port {PORT} --prometheus-host 127.0.0.1 "
                f"--prometheus-port {BACKEND_PORT} --enable-igw --backend vllm --model-path {HOME}/data/model "
                "--policy passthrough --disable-retries --disable-circuit-breaker --tool-call-parser qwen "
                "--reasoning-parser qwen3 --log-level warn --tokenizer-cache-enable-l1"
            )
            _attach_engine()
            start(ENGINE)
            yield [router]
        else:
            start(ENGINE)
            if name == "vllm-rs":
                yield [start(f"{vllm_command(_vllm_rs(), PORT)} --reasoning-parser qwen3")]
            elif name == "vllm":
                yield [start(f"{vllm_command(vllm, PORT)} --reasoning-parser qwen3 {python_flags}")]
            else:
                yield [
                    start(gateway_command(BACKEND_PORT, PORT)),
                    start(f"{vllm_command(vllm, BACKEND_PORT)} {python_flags}"),
                ]


def _smg() -> Path:
    if not (HOME / "smg/bin/smg").exists():
        subprocess.run([sys.executable, "-m", "venv", HOME / "smg"], check=True)
        subprocess.run([HOME / "smg/bin/pip", "install", "-q", "smg==1.13.0"], check=True)
    return HOME / "smg/bin/smg"


def _attach_engine() -> None:
    sockets = HOME / "data" / "smg"
    sockets.mkdir(0o700, exist_ok=True)
    for stale in sockets.iterdir():
        stale.unlink()
    worker = {"url": f"ipc://{sockets}/engine", "runtime_type": "vllm", "models": [{"id": "bench"}]}
    worker["zmq_handshake_address"] = f"tcp://127.0.0.1:{ENGINE_PORT}"
    with httpx.Client(transport=httpx.HTTPTransport(retries=8)) as http:
        http.post(f"http://127.0.0.1:{PORT}/workers", json=worker).raise_for_status()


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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--vllm", help="a vllm command (0.32 or 0.33, with fastokens): adds the targets vllm and chain")
    parser.add_argument("--targets", nargs="+", choices=["gateway", "vllm-rs", "smg", "vllm", "chain"])
    parser.add_argument("--workloads", default="SACTK", help="K runs on the gateway alone, once")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    workload.prepare()
    own: dict[str, float] = {}
    for name in options.targets or ["gateway", "vllm-rs", "smg", *(["vllm", "chain"] if options.vllm else [])]:
        with target(name, options.vllm) as pids:
            print(f"{name}: ready after {seconds_until_ready():.1f} s", flush=True)
            uvloop.run(send([workload.simple("long"), workload.simple("tiny")] * 8, 4))
            for load in options.workloads if name == "gateway" else options.workloads.replace("K", ""):
                runs = [uvloop.run(measure(load, seed, pids)) for seed in range(1 if load == "K" else options.repeats)]
                cost = statistics.median(cost for cost, _ in runs)
                ratio = f"{cost / own.setdefault(load, cost):5.2f} times the first target's"
                unit = "µs/token  " if load in "SK" else "ms/request"
                print(f"  {load} {cost:7.2f} {unit} {ratio}, {max(peak for _, peak in runs):.0f} MB", flush=True)


if __name__ == "__main__":
    main()
