from argparse import Namespace

from gateway.config import load_settings, ready_to_serve
from gateway.server import serve


def run(arguments: Namespace) -> int:
    serve(ready_to_serve(load_settings(arguments.config, vars(arguments))))
    return 0
