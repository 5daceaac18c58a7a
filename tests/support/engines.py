"""Look-alikes of the four engines. Each refuses what the real one refuses, and really applies its grammar."""

import asyncio
import codecs
import json
import random
import re
import socket
import threading
from dataclasses import dataclass, field

import outlines_core
from aiohttp import web

from tests.support.sampler import sampler_for

_TOKEN_NODE = re.compile(r"Token\(\d")


@dataclass
class Script:
    """What the model would like to write. Where a grammar forbids that, it goes on at random."""

    output: str | None = None
    obeys: bool = True
    delay: float = 0
    wait: float = 0  # before the first token
    fault: str | None = None  # instead of the end: drop, error, eof, garbage or stall
    status: int = 200
    repeat: bool = False  # play the output again and again, up to the token limit
    seed: int = 0
    dribble: int = 0  # send this many bytes at a time, with CRLF and comments, as a proxy might
    requests: list = field(default_factory=list)
    headers: list = field(default_factory=list)
    prompts: list = field(default_factory=list)  # as token ids
    sent: int = 0
    over: threading.Event = field(default_factory=threading.Event)


async def dribble(response, frame, size):
    frame = b": ping\r\n" + frame.replace(b"\n", b"\r\n")
    for at in range(0, len(frame), size):
        await response.write(frame[at : at + size])
        await asyncio.sleep(0.001)


class Refused(Exception):
    pass


class Engine:
    def __init__(self, folder, name="standin", context=16384, ssl=None):
        self.sampler, self.name, self.context, self.ssl = sampler_for(folder), name, context, ssl
        self.queue, self.script = [], Script()
        self.ignores_grammars = self.refuses_token_nodes = self.other_tokenizer = False
        self.probes = 0
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"http{'s' if ssl else ''}://127.0.0.1:{self.port}"
        self.loop = asyncio.new_event_loop()
        threading.Thread(target=self.loop.run_forever, daemon=True).start()
        self.runner = None

    def play(self, output=None, **options):
        self.script = Script(output, **options)
        return self.script

    def start(self):
        async def start():
            app = web.Application(client_max_size=1 << 26)
            app.router.add_route("*", "/{path:.*}", self.handle)
            self.runner = web.AppRunner(app, handler_cancellation=True, shutdown_timeout=0.01, access_log=None)
            await self.runner.setup()
            await web.TCPSite(self.runner, "127.0.0.1", self.port, ssl_context=self.ssl).start()

        asyncio.run_coroutine_threadsafe(start(), self.loop).result()
        return self

    def stop(self):
        if self.runner:
            asyncio.run_coroutine_threadsafe(self.runner.cleanup(), self.loop).result()
        self.runner = None

    async def handle(self, request):
        body = await request.json() if request.can_read_body else None
        if request.path == self.path:
            return await self.generate(request, body)
        if request.path == "/tokenize":
            text = body.get("prompt") or body.get("content") or body["inputs"]
            return web.json_response(self.tokens(self.sampler.encode(text.upper() if self.other_tokenizer else text)))
        if request.path == "/metrics":
            return web.Response(text="engine_requests_running 0\n")
        page = {"/health": {}, **self.pages()}.get(request.path)
        return web.json_response(page, status=404 if page is None else 200)

    def tokens(self, ids):
        return {"tokens": ids}

    def models(self, **more):
        return {"object": "list", "data": [{"id": self.name, "owned_by": self.kind, **more}]}

    async def generate(self, request, body):
        probing = request.headers["x-request-id"] == "probe"
        self.probes += probing
        script = Script() if probing else self.queue.pop(0) if self.queue else self.script
        script.requests.append(body)
        script.headers.append({key.lower(): value for key, value in request.headers.items()})
        script.over.clear()
        try:
            if script.status != 200:
                return web.json_response({"error": {"message": "Scripted failure"}}, status=script.status)
            try:
                prompt, limit, grammar, stops = self.read(body)
            except Refused as error:
                return self.refuse(str(error))
            script.prompts.append(prompt)
            response = web.StreamResponse(headers={"content-type": "text/event-stream"})
            await response.prepare(request)
            await asyncio.sleep(script.wait)
            ids = []
            for token in self.sample(script, None if self.ignores_grammars or not script.obeys else grammar):
                ids.append(token)
                if token in stops or len(ids) == limit:
                    break
            finish = None if script.fault else "length" if len(ids) == limit and ids[-1] not in stops else "stop"
            for event in self.events(body, prompt, ids, finish):
                frame = f"data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()
                await (dribble(response, frame, script.dribble) if script.dribble else response.write(frame))
                script.sent += 1
                await asyncio.sleep(script.delay)
            await self.fail(script.fault, request, response)
            return response
        except ConnectionResetError:
            return response
        finally:
            script.over.set()

    async def fail(self, fault, request, response):
        if fault == "drop":
            request.transport.abort()
        elif fault == "stall":
            await asyncio.sleep(60)
        elif fault in ("error", "garbage"):
            await response.write(
                f"data: {json.dumps(self.error('Engine died')) if fault == 'error' else '<html>'}\n\n".encode()
            )

    def error(self, message, code=500):
        return {"error": {"message": message, "type": "Error", "code": code}}

    def refuse(self, message):
        return web.json_response(self.error(message, 400), status=400)

    def wanted(self, script):
        """What is left of the script after the part that the prompt already holds, or None once they have parted."""
        if script.output is None:
            return None
        ids = self.sampler.encode(script.output)
        stages = [
            n for n, sent in enumerate(script.headers) if sent["x-request-id"] == script.headers[-1]["x-request-id"]
        ]
        first, last = (self.sampler.decode(script.prompts[n]).replace("\u200b", "") for n in (stages[0], -1))
        written = last.removeprefix(first)
        if not written:
            return ids * (2000 if script.repeat else 1)
        return self.sampler.encode(script.output[len(written) :]) if script.output.startswith(written) else None

    def sample(self, script, grammar):
        wanted, matcher = self.wanted(script), grammar and self.sampler.matcher(grammar)
        for token in wanted or ():
            if matcher and not matcher.accept_token(token):
                break
            yield token
        else:
            if wanted is not None:
                return
        yield from (
            self.sampler.walk(matcher, script.seed)
            if matcher
            else [*self.sampler.encode("Hello."), self.sampler.eos[0]]
        )

    def check_tag(self, tag):
        if tag and (not isinstance(tag, str) or (self.refuses_token_nodes and _TOKEN_NODE.search(tag))):
            raise Refused("Invalid structural tag")
        return tag


class Vllm(Engine):
    kind, path = "vllm", "/v1/completions"

    def pages(self):
        listing = self.models(root=str(self.sampler.folder), max_model_len=self.context)
        listing["data"].append({"id": f"{self.name}-lora", "owned_by": "vllm", "parent": self.name})
        return {"/version": {"version": "0.32.0"}, "/v1/models": listing}

    def read(self, body):
        limit = body.get("max_tokens") or 16
        if len(body["prompt"]) + limit > self.context:
            raise Refused(f"This model's maximum context length is {self.context} tokens.")
        tag = self.check_tag(body.get("structured_outputs", {}).get("structural_tag"))
        return body["prompt"], limit, tag, [] if body.get("ignore_eos") else self.sampler.eos + body["stop_token_ids"]

    def events(self, body, prompt, ids, finish):
        for n, token in enumerate(ids or [None] * bool(finish)):
            choice = {"index": 0, "text": "", "finish_reason": finish if n >= len(ids) - 1 else None}
            choice |= {"prompt_token_ids": None if n else prompt, "token_ids": ids[n : n + 1]}
            if "logprobs" in body:
                top = {f"token_id:{(token + k) % 900}": -0.5 - k for k in range(body["logprobs"] + 1)}
                choice["logprobs"] = {"token_logprobs": [-0.5], "top_logprobs": [top]}
            yield {"choices": [choice]}
        if finish:
            yield {
                "choices": [],
                "usage": {"completion_tokens": len(ids), "prompt_tokens_details": {"cached_tokens": 3}},
            }
            yield "[DONE]"


class Sglang(Engine):
    kind, path = "sglang", "/generate"
    incremental = False
    known = set(
        "max_new_tokens min_new_tokens stop stop_token_ids temperature top_p top_k min_p frequency_penalty presence_penalty "
        "repetition_penalty ignore_eos skip_special_tokens structural_tag logit_bias sampling_seed stream_interval n".split()
    )

    def pages(self):
        return {
            "/v1/models": self.models(max_model_len=self.context),
            "/model_info": {"model_path": str(self.sampler.folder)},
        }

    def read(self, body):
        options = body["sampling_params"]
        limit = options.get("max_new_tokens", 128)
        if set(options) - self.known or options.get("top_k") == 0:
            raise Refused("Unexpected sampling parameter")
        if len(body["input_ids"]) + limit >= self.context:
            raise Refused("Requested token count exceeds the model's maximum context length")
        return (
            body["input_ids"],
            limit,
            self.check_tag(options.get("structural_tag")),
            self.sampler.eos + options["stop_token_ids"],
        )

    def events(self, body, prompt, ids, finish):
        for size in range(1, len(ids) + 1):
            reason = {"type": finish} if finish and size == len(ids) else None
            meta = {
                "finish_reason": reason,
                "prompt_tokens": len(prompt),
                "completion_tokens": size,
                "cached_tokens": 3,
            }
            yield {"text": "", "output_ids": ids[size - 1 if self.incremental else 0 : size], "meta_info": meta}
        if finish:
            yield "[DONE]"


class LlamaCpp(Engine):
    kind, path = "llamacpp", "/completion"

    def pages(self):
        return {"/v1/models": self.models(meta={"n_ctx": self.context}), "/props": {"build_info": "b9222"}}

    def read(self, body):
        grammar = body.get("grammar")
        # What llama.cpp cannot parse, it ignores.
        loads = grammar and not re.search(r"^\w*_\w* ::=|Token\(|TagDispatch|\{\d+,\d{4}|\\-", grammar, re.MULTILINE)
        return body["prompt"], body.get("n_predict", self.context), grammar if loads else None, self.sampler.eos[:1]

    def events(self, body, prompt, ids, finish):
        decoder, text = codecs.getincrementaldecoder("utf-8")("replace"), ""
        for count, token in enumerate(ids, 1):
            text += decoder.decode(b"" if token in self.sampler.special else self.sampler.pieces[token])
            if not decoder.getstate()[0]:  # a token that ends inside a character gets no event
                yield {"content": text, "tokens": [token], "stop": False, "tokens_predicted": count}
                text = ""
        if finish:
            last = {"content": "", "tokens": [], "stop": True, "tokens_predicted": len(ids), "timings": {"cache_n": 3}}
            yield last | {"stop_type": "limit" if finish == "length" else "eos"}


class Tgi(Engine):
    kind, path = "tgi", "/generate_stream"
    known = set(
        "max_new_tokens details grammar do_sample temperature top_p top_k seed repetition_penalty frequency_penalty".split()
    )

    def pages(self):
        limits = {"max_total_tokens": self.context, "max_input_tokens": self.context - 1}
        return {"/info": {"model_id": self.name, "version": "3.3.6", **limits}}

    def tokens(self, ids):
        return [{"id": token} for token in ids]

    def error(self, message, code=500):
        return {"error": message, "error_type": "validation" if code == 400 else "generation"}

    def refuse(self, message):
        return web.Response(text=f"data:{json.dumps(self.error(message, 400))}\n\n", content_type="text/event-stream")

    def read(self, body):
        options, prompt = body["parameters"], self.sampler.tokenizer.encode(body["inputs"]).ids
        assert not re.search(r"!\[\]\([^)]*\)", body["inputs"]), "TGI would fetch this URL"
        assert options["max_new_tokens"] <= 1024, "TGI would restart the grammar and drop special tokens"
        assert options["details"]
        assert set(options) <= self.known
        if options.get("temperature", 1) <= 0 or not 0 < options.get("top_p", 0.5) < 1 or options.get("top_k", 1) <= 0:
            raise Refused("Input validation error: `temperature`, `top_p` and `top_k` must be strictly positive")
        if len(prompt) + options["max_new_tokens"] > self.context:
            raise Refused(f"Input validation error: `inputs` tokens + `max_new_tokens` must be <= {self.context}")
        return prompt, options["max_new_tokens"], options.get("grammar", {}).get("value"), self.sampler.eos[:1]

    def sample(self, script, grammar):
        if not grammar:
            yield from super().sample(script, None)
            return
        sampler, rng = self.sampler, random.Random(script.seed + len(script.requests))
        ordinary = {piece: [token] for token, piece in enumerate(sampler.pieces) if token not in sampler.special}
        guide = outlines_core.Guide(outlines_core.Index(grammar, outlines_core.Vocabulary(sampler.eos[0], ordinary)))
        wanted, closers = (
            self.wanted(script) or [],
            [*sampler.encode('"'), *sampler.encode("}"), *sampler.markers.values(), sampler.eos[0]],
        )
        while True:
            allowed = guide.get_tokens()
            likely = [t for t in wanted[:1] if t in allowed] or [
                t for t in closers if t in allowed and rng.random() < 0.5
            ]
            yield (token := rng.choice(likely or sorted(allowed)))
            guide.advance(token)
            wanted = wanted[1:] if wanted[:1] == [token] else []

    def events(self, body, prompt, ids, finish):
        for count, token in enumerate(ids, 1):
            reason = {"finish_reason": "length" if finish == "length" else "eos_token"}
            yield {
                "index": count,
                "token": {"id": token, "text": ""},
                "details": reason if finish and count == len(ids) else None,
            }


ENGINES = {engine.kind: engine for engine in (Vllm, Sglang, LlamaCpp, Tgi)}
