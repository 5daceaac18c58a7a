import gc
from argparse import Namespace


def run(arguments: Namespace) -> int:
    # Nearly all that is made from here on lives for ever. The server switches collection on when it is loaded.
    gc.disable()
    from gateway.config import load_settings, ready_to_serve
    from gateway.server import serve

    serve(ready_to_serve(load_settings(arguments.config, vars(arguments))))
    return 0
