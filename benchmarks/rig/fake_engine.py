"""A vLLM engine core with no model: speaks the ZMQ/msgpack protocol, replays scripts.

Start a frontend with ``--data-parallel-size-local 0`` and it waits for a remote
engine on its RPC port; this is that engine. Written against vLLM 0.32 and 0.33
(``vllm/v1/engine/__init__.py``); the protocol is internal and may change.
"""

import argparse
import json
import time

import msgspec
import zmq

from benchmarks.rig import workload
from benchmarks.rig.workload import Json

ADD, ABORT, UTILITY = b"\x00", b"\x01", b"\x03"
STOP = 0
UTILITY_RESULTS = {"get_supported_tasks": ["generate"], "is_sleeping": False, "is_scheduler_paused": False}
READY = {
    "max_model_len": 65536,
    "num_gpu_blocks": 1_000_000,
    "block_size": 16,
    "dp_stats_address": None,
    "dtype": "bfloat16",
    "vllm_version": "0.33.0",
    "world_size": 1,
    "data_parallel_size": 1,
    "tensor_parallel_size": 1,
    "pipeline_parallel_size": 1,
    "decode_context_parallel_size": 1,
    "data_parallel_rank": 0,
    "max_num_seqs": 4096,
    "max_num_batched_tokens": 65536,
    "instance_id": "fake",
    "supports_lora": False,
    "max_loras": 0,
}
pack, unpack = msgspec.msgpack.encode, msgspec.msgpack.decode


class Request(msgspec.Struct, array_like=True):
    """The leading fields of EngineCoreRequest; the rest are skipped."""

    request_id: str
    prompt: msgspec.Raw
    mm_features: msgspec.Raw
    sampling: Json


def connect(context: zmq.Context, kind: int, address: str) -> zmq.Socket:
    socket = context.socket(kind)
    socket.setsockopt(zmq.SNDHWM, 0)
    socket.setsockopt(zmq.RCVHWM, 0)
    if kind == zmq.DEALER:
        socket.setsockopt(zmq.IDENTITY, (0).to_bytes(2, "little"))
    socket.connect(address)
    return socket


def handshake(context: zmq.Context, port: int) -> tuple[zmq.Socket, zmq.Socket, zmq.Socket]:
    socket = connect(context, zmq.DEALER, f"tcp://127.0.0.1:{port}")
    hello = {"local": False, "headless": True}
    socket.send(pack({"status": "HELLO", **hello}))
    addresses = unpack(socket.recv())["addresses"]
    inputs = connect(context, zmq.DEALER, addresses["inputs"][0])
    outputs = connect(context, zmq.PUSH, addresses["outputs"][0])
    inputs.send(pack(READY))
    socket.send(pack({"status": "READY", **hello}))
    return socket, inputs, outputs


def probe_reply(sampling: Json, scripts: Json) -> list[int] | None:
    """What a gateway's start-up probe forces, if the request is one."""
    tag = (sampling.get("structured_outputs") or {}).get("structural_tag")
    if not tag or sampling.get("max_tokens", 16) >= 1000:
        return None
    return [*workload.forced(workload.HOME / "data", json.loads(tag)["format"]), scripts["tiny"]["ids"][-1]]


def run(inputs: zmq.Socket, outputs: zmq.Socket, scripts: Json) -> None:
    running = {}  # request id -> [token ids, position]
    interval = due = 0.0  # the whole batch runs at the pace of the newest request
    while True:
        wait = max(0.0, due - time.monotonic()) * 1000 if running else None
        while inputs.poll(wait):
            wait = 0
            kind, payload, *_ = inputs.recv_multipart()
            if kind == ADD:
                request = unpack(payload, type=Request)
                name, rate = workload.select(request.sampling.get("max_tokens"))
                interval = 1 / rate if rate else 0.0
                running[request.request_id] = [probe_reply(request.sampling, scripts) or scripts[name]["ids"], 0]
            elif kind == ABORT:
                for request_id in unpack(payload):
                    running.pop(request_id, None)
            elif kind == UTILITY:
                _, call_id, method, _ = unpack(payload)
                result = [call_id, None, [None, UTILITY_RESULTS.get(method)]]
                outputs.send(pack([0, [], None, time.monotonic(), result]))
        now = time.monotonic()
        if not running or now < due - 0.001:
            continue
        due = max(due + interval, now + interval / 2)
        step, finished = [], []
        for request_id, state in running.items():
            ids, position = state
            state[1] += 1
            done = state[1] == len(ids)
            events = None if position else [{"type": kind, "timestamp": now} for kind in (1, 2)]
            step.append([request_id, [ids[position]], None, None, None, STOP if done else None, None, events])
            if done:
                finished.append(request_id)
        for request_id in finished:
            del running[request_id]
        outputs.send(pack([0, step, None, now, None, finished or None]))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rpc-port", type=int, default=18211)
    args = parser.parse_args()
    _keep_open, *sockets = handshake(zmq.Context(), args.rpc_port)
    run(*sockets, workload.load_scripts(workload.prepare()))
