"""The server process: its parts put together, its workers, and its shutdown."""

import asyncio
import contextlib
import gc
import json
import os
import signal
import socket
import sys
import tempfile
from collections.abc import AsyncIterator
from functools import partial
from typing import Any

import uvicorn
from fastapi import FastAPI
from starlette.types import ASGIApp
from uvicorn.supervisors import Multiprocess

from gateway import telemetry
from gateway.api.app import create_app
from gateway.errors import SetupError
from gateway.pipeline.service import Service
from gateway.settings import Settings

_LAST_WORDS = 3  # seconds for the error events of interrupted streams to get out


def serve(settings: Settings) -> None:
    options: dict[str, Any] = {
        "host": settings.host,
        "port": settings.port,
        "factory": True,
        "log_config": None,
        "access_log": False,
        "server_header": False,
        "proxy_headers": False,
        "ws": "none",
        "backlog": 4096,
        # Longer than a proxy or an SDK keeps an idle connection, so that we never close one that it is about to use.
        "timeout_keep_alive": 120,
        "timeout_graceful_shutdown": _LAST_WORDS,
    }
    _check_port(settings)
    _raise_file_limit()
    if settings.workers == 1:
        app = build(settings)
        uvicorn.Server(uvicorn.Config(lambda: app, **options)).run()
        return
    Service(settings)  # a mistake in the settings should stop the start, not each worker in turn
    gc.enable()
    with tempfile.TemporaryDirectory() as folder:
        os.environ[telemetry.MULTIPROCESS_FOLDER] = folder
        telemetry.start_logging(settings.log_level)
        config = uvicorn.Config(
            partial(build, settings), workers=settings.workers, timeout_worker_healthcheck=60, **options
        )
        Multiprocess(config, sockets=[config.bind_socket()]).run()


def build(settings: Settings) -> ASGIApp:
    gc.freeze()  # so that the collection after loading a model does not walk every module
    telemetry.start_logging(settings.log_level)
    service, metrics = Service(settings), telemetry.Metrics()
    spans = telemetry.Spans(settings.otlp_endpoint) if settings.otlp_endpoint else None
    service.on_open.append(metrics.set_open)
    service.on_report += [metrics.record, telemetry.log_request, *([spans.record] if spans else [])]

    @contextlib.asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        # A thread that prepares a large request gives way to the streams this often.
        sys.setswitchinterval(0.0005)
        # What is loaded by now lives for ever, and a collection that walked it would stall every stream.
        gc.freeze()
        # Closed connections leave cycles that are old by then, so the oldest generation must not wait long.
        gc.set_threshold(5_000, 1, 1)
        gc.enable()
        _drain_on_signals(service)
        async with service.running():
            greeting = asyncio.create_task(_greet(service))
            yield
            greeting.cancel()
        if spans:
            spans.close()

    context = spans.context if spans else lambda caller: caller
    return create_app(service, lifespan, lambda: metrics.render(ready=not service.problems), context)


def _drain_on_signals(service: Service) -> None:
    """Uvicorn would close its socket at once. Keep it open, to fail readiness and to say why requests are refused."""
    loop, tasks = asyncio.get_running_loop(), set()
    stop: Any = signal.getsignal(signal.SIGTERM)

    def begin() -> None:
        tasks.add(task := loop.create_task(service.drain()))
        task.add_done_callback(lambda _: stop(signal.SIGTERM, None))

    def on_signal(number: int, frame: object) -> None:
        if number == signal.SIGINT and service.draining:
            stop(signal.SIGTERM, None)
        elif not service.draining:
            loop.call_soon_threadsafe(begin)

    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, on_signal)


async def _greet(service: Service) -> None:
    """Whoever runs a model in process is trying the gateway out, and wants something to paste."""
    settings = service.settings
    if not any(served.settings.backend == "local" for served in service.served):
        return
    while service.problems:  # noqa: ASYNC110
        await asyncio.sleep(0.1)
    city = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
    tool = {"name": "get_weather", "description": "Get the current weather in a city.", "parameters": city}
    question = {"role": "user", "content": "What is the weather in Oslo?"}
    body = {"model": service.served[0].names[0], "stream": True, "temperature": 0, "messages": [question]}
    body["tools"] = [{"type": "function", "function": tool}]
    root = f"http://127.0.0.1:{settings.port}"
    print(f"\nReady. Try this in another terminal:\n\ncurl -N {root}/v1/chat/completions -d '{json.dumps(body)}'\n")
    print(f"Then see what the model really said: {root}/inspect\n" if settings.inspect else "", end="", flush=True)


def _check_port(settings: Settings) -> None:
    """Before a model takes minutes to load."""
    try:
        family = socket.AF_INET6 if ":" in settings.host else socket.AF_INET
        socket.create_server((settings.host, settings.port), family=family).close()
    except OSError as error:
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port}: {error.strerror}. Try another --port."
        ) from None


def _raise_file_limit() -> None:
    """Each stream takes two sockets, and the usual soft limit is 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65536) if hard > 0 else 10240), hard))
