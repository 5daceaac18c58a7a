# Prometheus alerting rules.
groups:
  - name: toolcall-gateway
    rules:
      - alert: GatewayNotReady
        expr: gateway_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations: {summary: No model can be served. GET /readyz names the cause.}
      - alert: GatewayRequestsFailing
        expr: |
          sum(rate(gen_ai_server_request_duration_seconds_count{error_type=~"backend_.*|setup_error|unavailable|internal_error"}[5m]))
            / sum(rate(gen_ai_server_request_duration_seconds_count[5m])) > 0.05
        for: 5m
        labels: {severity: critical}
        annotations: {summary: Over 5% of requests fail in the gateway or its backend.}
      - alert: GatewayOverloaded
        expr: sum(rate(gen_ai_server_request_duration_seconds_count{error_type="overloaded"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: Requests are being turned away with 429.}
      - alert: GatewayInvalidCalls
        expr: |
          sum by (model) (rate(gateway_tool_calls_total{outcome="invalid"}[15m]))
            / sum by (model) (rate(gateway_tool_calls_total[15m])) > 0.02
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Over 2% of the calls of {{ $labels.model }} are invalid. Run gateway doctor."}
