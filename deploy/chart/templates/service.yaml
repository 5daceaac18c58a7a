{{- if ne .Values.layout "agent" -}}
apiVersion: v1
kind: Service
metadata:
  name: {{ .Release.Name }}
  labels: {{- include "labels" . | nindent 4 }}
spec:
  selector: {{- include "labels" . | nindent 4 }}
  ports: [{name: http, port: 8080, targetPort: http}]
{{- end }}
