image:
  # No image is published. Build one with `make image`, and push it to your registry.
  repository: volcano-py
  # Empty: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets in the release's namespace.
  pullSecrets: []

scheduler:
  # One leads, and the others stand by.
  replicas: 2
  # With sharding.mode=hard: no replica stands by, and they divide the top-level queues.
  # It does not go with a capability on the queue root.
  allActive: false
  # Place pods only on nodes with any of these labels, each as KEY:VALUE.
  nodes: []
  # The scheduler config, as the name of a file in the chart's presets/ folder.
  preset: default
  # The whole scheduler config as text, instead of a preset.
  config: ""
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# The fast path for single pods with schedulerName: volcano-py-agent. See docs/agents.md.
agent:
  enabled: false
  # With sharding, all are active. Without, one leads.
  replicas: 2
  # As scheduler.nodes.
  nodes: []
  # Its scheduler config as text, instead of the chart's agent.conf.
  config: ""
  # Agent pods are in no queue. If any namespace is listed, those of all others are refused.
  namespaces: []
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 2Gi}

# Gives each scheduler replica nodes of its own, and moves them with the load. See docs/sharding.md.
sharding:
  # none, soft or hard.
  mode: none
  # Of the sharding controller. One leads.
  replicas: 2
  # The text of sharding.yaml. Empty: nodes follow the demand.
  config: ""
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 1Gi}

controllers:
  # One leads, and all serve the webhook.
  replicas: 2
  # The text of volcano-controller.conf, which sets up HyperNode discovery.
  config: ""
  resources:
    requests: {cpu: 250m, memory: 256Mi}
    limits: {memory: 2Gi}

webhook:
  # The API server must be able to reach the pods on this port.
  port: 8443
  # Ignore lets writes through while no replica is up.
  failurePolicy: Fail

# Each adds the plugin of that name to the scheduler config, and the rights that it needs.
coexistence:
  # fence: taint the nodes whose room is held for a waiting gang, so that kube-scheduler keeps off.
  fence: false
  # gang-budget: a PodDisruptionBudget per running gang. It also makes `kubectl drain` wait.
  gangBudget: false

nodeSelector: {}
tolerations: []
logFormat: text

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, so that your Prometheus and Grafana select them.
  labels: {}

custom:
  # Turns NamespaceQueues on, with the scheduler config and the tenant role that they need.
  namespace_queue_enable: false
