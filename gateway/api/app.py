"""The routes."""

from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse
from pydantic.json_schema import models_json_schema
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Scope

from gateway import __version__
from gateway.api.body import Intake
from gateway.api.chat.reply import CHAT
from gateway.api.guard import Guard, error_response
from gateway.api.inspector import routes as inspector
from gateway.api.messages.reply import COUNT_TOKENS, MESSAGES, anthropic_error
from gateway.api.protocol import openai_error
from gateway.api.reply import Reply
from gateway.api.responses.reply import RESPONSES
from gateway.errors import GatewayError, InvalidRequest, Unavailable
from gateway.pipeline.service import Service
from gateway.turn import Json

APIS = (CHAT, RESPONSES, MESSAGES, COUNT_TOKENS)
_METRICS_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_SCHEMAS = "#/components/schemas/"


def create_app(
    service: Service,
    lifespan: Callable[[FastAPI], AbstractAsyncContextManager[None]],
    metrics: Callable[[], bytes],
    trace_context: Callable[[str | None], str | None],
) -> ASGIApp:
    app = _App(title="toolcall-gateway", version=__version__, lifespan=lifespan, docs_url=None, redoc_url=None)
    intake, apis = Intake(service.settings), {("POST", api.path): api for api in APIS}

    def route(scope: Scope) -> ASGIApp:
        """Replies bypass the framework: each token would otherwise wake a dozen of its coroutines."""
        api = apis.get((scope.get("method", ""), scope.get("path", "")))
        return Reply(service, intake, api) if api else app

    @app.get("/v1/models")
    async def models() -> Json:
        return {"object": "list", "data": [_model(name, s.info.context) for s in service.served for name in s.names]}

    @app.get("/v1/models/{name:path}")
    async def model(name: str) -> Json:
        served = service.find(name)
        if name not in served.names:
            raise served.problem or InvalidRequest("The path names no model.")
        return _model(name, served.info.context)

    @app.get("/healthz")
    async def healthz() -> Json:
        return {"status": "alive"}

    @app.get("/readyz")
    async def readyz() -> Json:
        if problems := service.problems:
            raise Unavailable(" ".join(problems))
        return {"status": "ready"}

    @app.get("/metrics")
    async def own_metrics() -> Response:
        return Response(metrics(), media_type=_METRICS_TYPE)

    @app.get("/metrics/backend")
    async def backend_metrics(model: str | None = None) -> Response:
        """The engine's own metrics, which nothing else can reach if it listens on loopback."""
        backend = service.find(model).backend
        if backend is None:
            raise Unavailable("The backend has not answered yet.")
        return Response(await backend.metrics(), media_type=_METRICS_TYPE)

    @app.exception_handler(GatewayError)
    async def gateway_error(request: Request, error: GatewayError) -> Response:
        return error_response(_error_body(request.url.path, error), error)

    @app.exception_handler(HTTPException)
    async def no_route(request: Request, error: HTTPException) -> Response:
        served = ", ".join(f"POST {api.path}" for api in APIS)
        problem = InvalidRequest(
            f"{error.detail}. This gateway serves {served} and GET /v1/models.", code="unknown_url"
        )
        return JSONResponse(_error_body(request.scope["path"], problem), error.status_code, error.headers)

    public = inspector.add(app, service) if service.settings.inspect else frozenset()
    return Guard(route, service.settings, public, _error_body, trace_context)


class _App(FastAPI):
    def openapi(self) -> dict[str, Any]:
        """The APIs read their own bodies, so their routes are described here."""
        if not self.openapi_schema:
            document = super().openapi()
            models = [(api.request, "validation") for api in APIS]
            _, definitions = models_json_schema(models, ref_template=_SCHEMAS + "{model}")  # type: ignore[arg-type]
            document.setdefault("components", {}).setdefault("schemas", {}).update(definitions["$defs"])
            for api in APIS:
                content = {"application/json": {"schema": {"$ref": _SCHEMAS + api.request.__name__}}}
                responses = {"200": {"description": "The reply"}, "default": {"description": "An error"}}
                operation = {"operationId": api.name, "requestBody": {"required": True, "content": content}}
                document["paths"][api.path] = {"post": operation | {"responses": responses}}
        return super().openapi()


def _model(name: str, context: int | None) -> Json:
    return {"id": name, "object": "model", "created": 0, "owned_by": "toolcall-gateway", "max_model_len": context}


def _error_body(path: str, error: GatewayError) -> Json:
    return anthropic_error(error) if path.startswith(MESSAGES.path) else openai_error(error)
