{{- $layout := .Values.layout }}
{{- if not (has $layout (list "engine" "agent" "standalone")) }}{{ fail "layout is engine, agent or standalone." }}{{ end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "labels" . | nindent 4 }}
spec:
  {{- if not (include "autoscaled" .) }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  selector:
    matchLabels: {{- include "labels" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "labels" . | nindent 8 }}
      annotations:
        checksum/config: {{ include "config" . | sha256sum }}
        {{- if ne $layout "agent" }}
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
        {{- end }}
    spec:
      terminationGracePeriodSeconds: {{ add .Values.drainSeconds 30 }}
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      {{- if ne $layout "standalone" }}
      initContainers: {{- include (ternary "engine" "gateway" (eq $layout "engine")) . | nindent 8 }}
      {{- end }}
      containers: {{- include (ternary "agent" "gateway" (eq $layout "agent")) . | nindent 8 }}
      volumes:
        - name: model
          {{- .Values.model.volume | default (dict "persistentVolumeClaim" (dict "claimName" .Values.model.claim "readOnly" true)) | toYaml | nindent 10 }}
        - {name: config, configMap: {name: {{ .Release.Name }}}}
        - {name: gateway-tmp, emptyDir: {sizeLimit: 64Mi}}
        {{- if and (ne $layout "agent") .Values.apiKeysSecret }}
        - {name: keys, secret: {secretName: {{ .Values.apiKeysSecret }}}}
        {{- end }}
        {{- if .Values.backendKeySecret }}
        - {name: backend-key, secret: {secretName: {{ .Values.backendKeySecret }}}}
        {{- end }}
        {{- if eq $layout "engine" }}
        - {name: engine-tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
        {{- end }}
