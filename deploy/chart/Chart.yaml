apiVersion: v2
name: toolcall-gateway
description: Valid, streamed tool calls from open models, as a sidecar or on its own
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
