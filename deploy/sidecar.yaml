---
# Source: toolcall-gateway/templates/config.yaml
apiVersion: v1
kind: ConfigMap
metadata:
  name: llm
  labels:
    app.kubernetes.io/name: toolcall-gateway
    app.kubernetes.io/instance: llm
data:
  config.yaml: |
    api_keys_file: /keys/keys
    backend_url: http://127.0.0.1:8000
    model: /model
    timeouts:
      drain: 300
    version: 1

---
# Source: toolcall-gateway/templates/service.yaml
apiVersion: v1
kind: Service
metadata:
  name: llm
  labels:
    app.kubernetes.io/name: toolcall-gateway
    app.kubernetes.io/instance: llm
spec:
  selector:
    app.kubernetes.io/name: toolcall-gateway
    app.kubernetes.io/instance: llm
  ports: [{name: http, port: 8080, targetPort: http}]

---
# Source: toolcall-gateway/templates/deployment.yaml
apiVersion: apps/v1
kind: Deployment
metadata:
  name: llm
  labels:
    app.kubernetes.io/name: toolcall-gateway
    app.kubernetes.io/instance: llm
spec:
  replicas: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: toolcall-gateway
      app.kubernetes.io/instance: llm
  template:
    metadata:
      labels:
        app.kubernetes.io/name: toolcall-gateway
        app.kubernetes.io/instance: llm
      annotations:
        checksum/config: 537562f9429a71d30475f8a3e557c7599f85e044842e2fd6cd403a82751919ee
        prometheus.io/scrape: "true"
        prometheus.io/port: "8080"
    spec:
      terminationGracePeriodSeconds: 330
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 65532
        runAsGroup: 65532
        seccompProfile: {type: RuntimeDefault}
      initContainers:
        - name: engine
          restartPolicy: Always # a native sidecar: it still generates while the gateway drains
          image: "vllm/vllm-openai:v0.36.0"
          args:
            - /model
            - "--served-model-name=model"
            - --host=127.0.0.1
            - --enable-prompt-tokens-details
            # Without this, a reasoning parser or another client's request can switch grammars off.
            - '--structured-outputs-config={"backend":"xgrammar","enable_in_reasoning":true}'
            - --port=8000
          env: # the engine runs as a user that its image does not know, and needs somewhere for its caches
            - {name: HOME, value: /tmp}
            - {name: USER, value: engine}
            - {name: HF_HOME, value: /tmp/huggingface}
          startupProbe:
            exec: {command: [python3, -c, "import urllib.request as u; u.urlopen('http://127.0.0.1:8000/health')"]}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 180
          resources:
            limits:
              nvidia.com/gpu: 1
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: model, mountPath: /model, readOnly: true}
            - {name: engine-tmp, mountPath: /tmp}
            - {name: shm, mountPath: /dev/shm}
      containers:
        - name: gateway
          image: "toolcall-gateway:0.1.0"
          args: [serve, --config, /config/config.yaml, --host, "0.0.0.0", --port, "8080"]
          ports: [{name: http, containerPort: 8080}]
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 3}
          livenessProbe: {httpGet: {path: /healthz, port: http}, timeoutSeconds: 5, failureThreshold: 6}
          lifecycle: {preStop: {sleep: {seconds: 10}}} # keep serving while endpoints update
          resources:
            limits:
              memory: 2Gi
            requests:
              cpu: 500m
              memory: 512Mi
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: model, mountPath: /model, readOnly: true}
            - {name: config, mountPath: /config, readOnly: true}
            - {name: gateway-tmp, mountPath: /tmp}
            - {name: keys, mountPath: /keys, readOnly: true}
      volumes:
        - name: model
          persistentVolumeClaim:
            claimName: model
            readOnly: true
        - {name: config, configMap: {name: llm}}
        - {name: gateway-tmp, emptyDir: {sizeLimit: 64Mi}}
        - {name: keys, secret: {secretName: gateway-keys}}
        - {name: engine-tmp, emptyDir: {}}
        - {name: shm, emptyDir: {medium: Memory}}
