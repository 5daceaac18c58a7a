"""The `gateway` command. Each subcommand imports what it needs, so that `health` starts at once."""

import argparse
import os
import sys
from importlib import import_module

from gateway import __version__
from gateway.errors import GatewayError


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="gateway", description="Valid, streamed tool calls from open models.")
    parser.add_argument("--version", action="version", version=f"gateway {__version__}")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    model = argparse.ArgumentParser(add_help=False)
    model.add_argument("--config", metavar="FILE", help="default: config.yaml, if there is one here")
    model.add_argument("--model", metavar="FOLDER_OR_HUB_NAME", help="default: what the backend reports")
    model.add_argument("--revision", help="of a model on the hub")
    model.add_argument("--chat-template", metavar="FILE", help="instead of the checkpoint's")
    named = argparse.ArgumentParser(add_help=False, parents=[model])
    named.add_argument("--format", metavar="NAME_OR_FILE", help="default: detected")
    named.add_argument("--backend", choices=["vllm", "tgi", "sglang", "llamacpp", "local"], help="default: detected")
    remote = argparse.ArgumentParser(add_help=False, parents=[named])
    remote.add_argument("--backend-url", metavar="URL", help="the root of the inference server")

    serve = commands.add_parser("serve", parents=[remote], help="run the gateway")
    serve.add_argument("--host", help="default: 127.0.0.1")
    serve.add_argument("--port", help="default: 8080")
    serve.add_argument("--workers", metavar="N", help="processes; default: 1")
    serve.add_argument("--inspect", action="store_true", default=None, help="keep recent requests, shown at /inspect")

    doctor = commands.add_parser("doctor", parents=[remote], help="check a set-up from end to end")
    doctor.add_argument("--json", action="store_true")

    explain = commands.add_parser("explain", parents=[named], help="show a request's prompt and grammar")
    explain.add_argument("request", metavar="REQUEST.json")
    explain.add_argument("--api", choices=["chat", "responses", "messages"], help="default: told from the request")

    replay = commands.add_parser("replay", help="parse a saved trace again")
    replay.add_argument("trace", metavar="FILE")
    replay.add_argument("--format", metavar="NAME_OR_FILE", help="instead of the one in the trace")

    formats = commands.add_parser("formats", help="list the formats, or check one")
    actions = formats.add_subparsers(dest="action", metavar="ACTION")
    check = actions.add_parser("check", parents=[model], help="prove a format against a model's template")
    check.add_argument("format", metavar="NAME_OR_FILE")
    actions.add_parser("schema", help="print the JSON Schema of a format file")

    health = commands.add_parser("health", help="exit with 0 if a gateway on this machine is ready")
    health.add_argument("--port", type=int, default=os.environ.get("TOOLCALL_PORT", "8080"))
    health.add_argument("--live", action="store_true", help="ask only whether it is alive")
    return parser


def main() -> None:
    arguments = _parser().parse_args()
    try:
        status = import_module(f"gateway.commands.{arguments.command}").run(arguments)
        sys.stdout.flush()
        sys.exit(status)
    except BrokenPipeError:
        os._exit(141)  # as after `| head`, when nothing more can be written
    except GatewayError as error:
        print(f"gateway: {error.message}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
