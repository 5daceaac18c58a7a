"""The gateway as users run it: the `gateway` command, on a real socket."""

import contextlib
import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import anthropic
import httpx
import openai

from tests.support.standins import standin

COMMAND = [sys.executable, "-m", "gateway"]
ENVIRONMENT = {key: value for key, value in os.environ.items() if not key.startswith("TOOLCALL_")}


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def eventually(condition, seconds=60):
    """Wait for what has to happen. The bound only keeps a broken test from hanging."""
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.03)
    return result


def command(*arguments, cwd=None):
    with tempfile.TemporaryDirectory() as empty:
        line = [*COMMAND, *map(str, arguments)]
        return subprocess.run(line, cwd=cwd or empty, env=ENVIRONMENT, capture_output=True, text=True, timeout=300)


def served(engine, name, **settings):
    """The settings of one model on a look-alike engine."""
    return {"backend_url": engine.url, "model": str(standin(name)), "format": name, **settings}


class Gateway:
    def __init__(self, process, port, log, key):
        self.process, self.port, self._log = process, port, log
        self.url = f"http://127.0.0.1:{port}"
        self.http = httpx.Client(base_url=self.url, timeout=120, trust_env=False)
        self.openai = openai.OpenAI(base_url=f"{self.url}/v1", api_key=key, max_retries=0)
        self.anthropic = anthropic.Anthropic(base_url=self.url, api_key=key, max_retries=0)

    @property
    def log(self):
        return self._log.read_text()

    def status(self, path="/readyz"):
        assert self.process.poll() is None, self.log
        try:
            return self.http.get(path).status_code
        except httpx.TransportError:
            return None

    def chat(self, body=None, headers=None):
        body = {"messages": [{"role": "user", "content": "Please go ahead."}], **(body or {})}
        return self.http.post("/v1/chat/completions", json=body, headers=headers)


@contextlib.contextmanager
def running(settings, *flags, wait_for="/readyz", patience=60):
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "config.yaml").write_text(json.dumps(settings))
        port, log = free_port(), Path(folder, "log")
        with log.open("w") as out:
            line = [*COMMAND, "serve", "--port", str(port), *flags]
            process = subprocess.Popen(line, cwd=folder, env=ENVIRONMENT, stdout=out, stderr=out)
        gateway = Gateway(process, port, log, settings.get("api_keys", ["unused"])[0])
        try:
            eventually(lambda: gateway.status(wait_for) == 200, patience)
            yield gateway
        finally:
            process.terminate()
            try:
                process.wait(10)
            except subprocess.TimeoutExpired:
                process.kill()
