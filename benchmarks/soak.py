"""Hold 1,000 streams for five minutes while the backend is killed and restarted and a tenth of the clients leave.

python -m benchmarks.soak [SECONDS]
"""

import asyncio
import contextlib
import random
import resource
import sys
import time
from collections import Counter

import httpx
import uvloop

from benchmarks.rig import client, workload
from benchmarks.rig.processes import PYTHON, gateway_command, rss_mb, started

PORT, BACKEND_PORT = 18311, 18312
STREAMS, RATE = 1000, 10
BACKEND = f"{PYTHON} -m benchmarks.rig.replay_backend --port {BACKEND_PORT}"


class Soak:
    def __init__(self) -> None:
        self.tally: Counter[str] = Counter()
        self.open = 0
        self._script = workload.load_scripts(workload.prepare())["long"]
        self._request = client.http_request(PORT, "/v1/chat/completions", workload.simple("long", RATE))

    async def client(self, seed: int) -> None:
        rng = random.Random(seed)
        await asyncio.sleep(rng.uniform(0, 5))
        while True:
            self.open += 1
            try:
                patience = rng.uniform(0.1, 30) if rng.random() < 0.1 else None
                (reply,) = await asyncio.wait_for(client.run(PORT, [self._request], 1), patience)
                client.check(reply, self._script)
                outcome = "correct"
            except TimeoutError:
                outcome = "left"
            except client.Refused:
                outcome = "error reported"
            except (ValueError, LookupError, OSError) as error:
                outcome = f"WRONG {error}"[:100]
            finally:
                self.open -= 1
            self.tally[outcome] += 1
            await asyncio.sleep(rng.uniform(1, 3) if outcome == "error reported" else 0)


async def backend_streams() -> int:
    async with httpx.AsyncClient(timeout=60) as http:
        return int((await http.get(f"http://127.0.0.1:{BACKEND_PORT}/streams")).json()["open"])


async def main(seconds: float) -> bool:
    soak, memory, surplus = Soak(), [], 0
    with started(gateway_command(BACKEND_PORT, PORT)) as gateway, contextlib.ExitStack() as stack:
        backend = stack.enter_context(started(BACKEND))
        await asyncio.sleep(5)
        clients, begun = [asyncio.create_task(soak.client(seed)) for seed in range(STREAMS)], time.monotonic()
        kills = [seconds * 0.25, seconds * 0.6]
        while (elapsed := time.monotonic() - begun) < seconds:
            if kills and elapsed > kills[0]:
                del kills[0]
                backend.kill()
                backend = stack.enter_context(started(BACKEND))
            await asyncio.sleep(5)
            memory.append(round(rss_mb(gateway.pid)))
            streams = await backend_streams()
            surplus = max(surplus, streams - STREAMS)
            print(f"{elapsed:4.0f} s  {soak.open} clients  {streams} backend streams  {memory[-1]} MB", flush=True)
        for task in clients:
            task.cancel()
        await asyncio.sleep(1)
        outliving = await backend_streams()
    half = len(memory) // 2
    print(f"{dict(soak.tally)}\nMemory: up to {max(memory[:half])} MB in one half, then {max(memory[half:])}")
    print(f"Backend streams: at most {surplus} more than clients, and {outliving} a second after the last one left")
    expected = set(soak.tally) == {"correct", "left", "error reported"}
    return expected and not outliving and surplus <= 10 and max(memory) < min(300, 1.1 * max(memory[:half]))


if __name__ == "__main__":
    resource.setrlimit(resource.RLIMIT_NOFILE, (8192, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    sys.exit(not uvloop.run(main(float(sys.argv[1]) if len(sys.argv) > 1 else 300)))
