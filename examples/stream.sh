#!/bin/sh
# Watch a call's arguments arrive in pieces. Usage: examples/stream.sh [GATEWAY_URL]
curl -sSN --fail-with-body "${1:-http://127.0.0.1:8080}/v1/chat/completions" -d "@$(dirname "$0")/request.json"
