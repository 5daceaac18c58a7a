"""Tell which kind of backend a URL has."""

from gateway.backends.base import Backend, Notation
from gateway.backends.client import Client
from gateway.backends.llamacpp import LlamaCpp
from gateway.backends.remote import Remote
from gateway.backends.sglang import Sglang
from gateway.backends.tgi import Tgi
from gateway.backends.vllm import Vllm
from gateway.errors import SetupError
from gateway.settings import ModelSettings

_KINDS: dict[str, type[Remote]] = {backend.kind: backend for backend in (Vllm, Sglang, LlamaCpp, Tgi)}
#: For a server that does not name itself: a page that only one kind has, and a key in it.
_SIGNS = (
    ("tgi", "/info", "max_total_tokens"),
    ("sglang", "/model_info", "model_path"),
    ("llamacpp", "/props", "default_generation_settings"),
    ("vllm", "/version", "version"),
)


async def connect(client: Client, settings: ModelSettings) -> Backend:
    return _KINDS[settings.backend or await _kind(client)](client, settings)


def notation_of(kind: str | None) -> Notation:
    return _KINDS.get(kind or "", Vllm).notation


def load_local(name: str, revision: str | None) -> Backend:
    try:
        from gateway.backends.local import Local
    except ImportError as error:
        raise SetupError(f"The local backend needs {error.name}. In a clone, run: pip install '.[local]'") from None
    return Local(name, revision)


async def _kind(client: Client) -> str:
    match await client.json("/v1/models"):
        case {"data": [{"owned_by": str(owner)}, *_]} if owner in _KINDS:
            return owner
    for kind, path, key in _SIGNS:
        page = await client.json(path)
        if isinstance(page, dict) and key in page:
            return kind
    raise SetupError(
        f"The server at {client.url} does not look like vLLM, SGLang, llama.cpp or TGI. "
        "Give the server's root as --backend-url, or name its kind with --backend."
    )
