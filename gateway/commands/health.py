"""For exec probes, which a gateway on loopback needs, since the kubelet cannot reach it."""

import sys
from argparse import Namespace
from http.client import HTTPConnection, HTTPException


def run(arguments: Namespace) -> int:
    connection = HTTPConnection("127.0.0.1", arguments.port, timeout=3)
    try:
        connection.request("GET", "/healthz" if arguments.live else "/readyz")
        response = connection.getresponse()
        print(response.read().decode(errors="replace"))
    except (OSError, HTTPException) as error:
        print(f"No gateway answers on port {arguments.port}: {error}", file=sys.stderr)
        return 1
    return int(response.status != 200)
