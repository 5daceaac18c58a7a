# engine:     the gateway beside an inference engine, which only it can reach.
# agent:      the gateway beside your program, on loopback, in front of an engine elsewhere.
# standalone: replicas of the gateway, in front of an engine elsewhere.
layout: engine

image: toolcall-gateway:0.1.0 # build it from the Dockerfile, and push it to your registry
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 2Gi}

model:
  name: model # what clients call it, in the engine layout
  claim: model # a PersistentVolumeClaim with the checkpoint; the gateway reads only its tokenizer and template
  volume: {} # or any other volume source

backendUrl: "" # for the agent and standalone layouts
backendKeySecret: "" # a Secret whose entry "key" the backend asks for
apiKeysSecret: gateway-keys # a Secret whose entry "keys" has one key on each line; the agent layout needs none
drainSeconds: 300 # for streams to finish when a Pod stops
config: {} # any other keys of config.yaml

replicas: 1 # without the autoscaler
autoscaling: {enabled: true, minReplicas: 2, maxReplicas: 10, targetCpu: 60} # standalone only

engine:
  kind: vllm # or tgi
  image: "" # default for vllm: vllm/vllm-openai:v0.36.0; for tgi, the image that its README names
  args: []
  gpus: 1
  resources: {}

agent: # your container, in the agent layout; it gets OPENAI_BASE_URL and ANTHROPIC_BASE_URL
  image: ""
  command: []
  env: []
  resources: {}
