{{- define "labels" -}}
app.kubernetes.io/name: toolcall-gateway
app.kubernetes.io/instance: {{ .Release.Name }}
{{- end }}

{{- define "restricted" -}}
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
{{- end }}

{{- define "autoscaled" -}}
{{ if and (eq .Values.layout "standalone") .Values.autoscaling.enabled }}true{{ end }}
{{- end }}

{{- define "config" -}}
{{- $config := dict "version" 1 "model" "/model" "timeouts" (dict "drain" .Values.drainSeconds) }}
{{- if eq .Values.layout "engine" }}
{{- $_ := set $config "backend_url" "http://127.0.0.1:8000" }}
{{- if eq .Values.engine.kind "tgi" }}{{ $_ := set $config "aliases" (list .Values.model.name) }}{{ end }}
{{- else }}
{{- $_ := set $config "backend_url" (required "Set backendUrl to the engine's address." .Values.backendUrl) }}
{{- end }}
{{- if and (ne .Values.layout "agent") .Values.apiKeysSecret }}{{ $_ := set $config "api_keys_file" "/keys/keys" }}{{ end }}
{{- if .Values.backendKeySecret }}{{ $_ := set $config "backend_api_key_file" "/backend-key/key" }}{{ end }}
{{- toYaml (mergeOverwrite $config .Values.config) }}
{{- end }}

{{- define "gateway" -}}
{{- $beside := eq .Values.layout "agent" -}}
- name: gateway
  image: {{ .Values.image | quote }}
  args: [serve, --config, /config/config.yaml, --host, {{ ternary "127.0.0.1" "0.0.0.0" $beside | quote }}, --port, "8080"]
  {{- if $beside }}
  restartPolicy: Always # a native sidecar: ready before the agent starts, and stopped after it
  # The kubelet cannot reach loopback, so these run inside the container.
  startupProbe: {exec: {command: [gateway, health]}, periodSeconds: 2, timeoutSeconds: 5, failureThreshold: 900}
  livenessProbe: {exec: {command: [gateway, health, --live]}, timeoutSeconds: 5, failureThreshold: 6}
  {{- else }}
  ports: [{name: http, containerPort: 8080}]
  readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
  livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
  lifecycle: {preStop: {sleep: {seconds: 10}}} # keep serving while endpoints update
  {{- end }}
  resources: {{- toYaml .Values.resources | nindent 4 }}
  securityContext:
    readOnlyRootFilesystem: true
    {{- include "restricted" . | nindent 4 }}
  volumeMounts:
    - {name: model, mountPath: /model, readOnly: true}
    - {name: config, mountPath: /config, readOnly: true}
    - {name: gateway-tmp, mountPath: /tmp}
    {{- if and (not $beside) .Values.apiKeysSecret }}
    - {name: keys, mountPath: /keys, readOnly: true}
    {{- end }}
    {{- if .Values.backendKeySecret }}
    - {name: backend-key, mountPath: /backend-key, readOnly: true}
    {{- end }}
{{- end }}

{{- define "engine" -}}
- name: engine
  restartPolicy: Always # a native sidecar: it still generates while the gateway drains
  {{- if eq .Values.engine.kind "vllm" }}
  image: {{ .Values.engine.image | default "vllm/vllm-openai:v0.36.0" | quote }}
  args:
    - /model
    - {{ printf "--served-model-name=%s" .Values.model.name | quote }}
    - --host=127.0.0.1
    - --enable-prompt-tokens-details
    # Without this, a reasoning parser or another client's request can switch grammars off.
    - '--structured-outputs-config={"backend":"xgrammar","enable_in_reasoning":true}'
  {{- else if eq .Values.engine.kind "tgi" }}
  image: {{ required "Set engine.image to the image of Text Generation Inference." .Values.engine.image | quote }}
  args:
    - --model-id=/model
    - --hostname=127.0.0.1
  {{- else }}{{ fail "engine.kind is vllm or tgi." }}
  {{- end }}
    - --port=8000
    {{- range .Values.engine.args }}
    - {{ quote . }}
    {{- end }}
  env: # the engine runs as a user that its image does not know, and needs somewhere for its caches
    - {name: HOME, value: /tmp}
    - {name: USER, value: engine}
    - {name: HF_HOME, value: /tmp/huggingface}
  startupProbe:
    exec: {command: [python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]}
    periodSeconds: 10
    timeoutSeconds: 5
    failureThreshold: 180
  resources: {{- toYaml (mergeOverwrite (dict "limits" (dict "nvidia.com/gpu" .Values.engine.gpus)) .Values.engine.resources) | nindent 4 }}
  securityContext: {{- include "restricted" . | nindent 4 }}
  volumeMounts:
    - {name: model, mountPath: /model, readOnly: true}
    - {name: engine-tmp, mountPath: /tmp}
    - {name: shm, mountPath: /dev/shm}
{{- end }}

{{- define "agent" -}}
- name: agent
  image: {{ required "Set agent.image to your program's image." .Values.agent.image | quote }}
  {{- with .Values.agent.command }}
  command: {{ toJson . }}
  {{- end }}
  env:
    - {name: OPENAI_BASE_URL, value: "http://127.0.0.1:8080/v1"}
    - {name: ANTHROPIC_BASE_URL, value: "http://127.0.0.1:8080"}
    {{- range .Values.agent.env }}
    - {{ toJson . }}
    {{- end }}
  resources: {{ toJson .Values.agent.resources }}
  securityContext: {{- include "restricted" . | nindent 4 }}
{{- end }}
