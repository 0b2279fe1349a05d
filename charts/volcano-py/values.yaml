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
  # Values of schedulerName that it serves besides volcano-py and volcano.
  extraNames: []
  # Its entry in sharding.config. Empty: volcano-py, which also takes an entry named volcano.
  shardName: ""
  # A month's usage is deleted this long after the month ends. See docs/concepts/usage.md.
  usageRetention: 400d
  # The scheduler config, as the name of a file in the chart's presets/ folder.
  preset: default
  # The whole scheduler config as text, instead of a preset.
  config: ""
  # Overrides these arguments of the action allocate in the preset or config: nodeLostEnable,
  # nodeLostSeconds, gangRepairSeconds and gangReadySeconds. See docs/how-to/failures.md.
  recovery: {}
  resources:
    requests: {cpu: 500m, memory: 512Mi}
    limits: {memory: 2Gi}

# The fast path for single pods with schedulerName: volcano-py-agent. See docs/concepts/agents.md.
agent:
  enabled: false
  # With sharding, all are active. Without, one leads.
  replicas: 2
  # As scheduler.nodes.
  nodes: []
  # Values of schedulerName that it serves besides volcano-py-agent and agent-scheduler.
  extraNames: []
  # Its entry in sharding.config. Empty: agent-scheduler.
  shardName: ""
  # Its scheduler config as text, instead of the chart's agent.conf.
  config: ""
  # Agent pods are in no queue. If any namespace is listed, those of all others are refused.
  namespaces: []
  resources:
    requests: {cpu: 500m, memory: 256Mi}
    limits: {memory: 2Gi}

# Gives each scheduler replica nodes of its own, and moves them with the load. See docs/concepts/sharding.md.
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

# The cluster in a browser, for users who sign in with a token. See docs/how-to/dashboard.md.
dashboard:
  enabled: false
  replicas: 1
  # The host names under which browsers reach it. localhost and its Service's name need no entry.
  hosts: []
  # The header in which an SSO proxy passes the user's token.
  tokenHeader: Authorization
  resources:
    requests: {cpu: 250m, memory: 512Mi}
    limits: {memory: 2Gi}

webhook:
  # Without it, a wrong object is stored, and refused only later by its controller.
  enabled: true
  # matchExpressions that choose the namespaces whose objects it checks.
  namespaceExpressions: []
  # The API server must be able to reach the pods on this port.
  port: 8443
  # Ignore lets writes through while no replica is up.
  failurePolicy: Fail
  # Runs the controllers' pods in the node's network, for API servers that cannot reach pods.
  hostNetwork: false
  # With hostNetwork, the node's port for the controllers' metrics and probes.
  hostMetricsPort: 8080

# Each adds the plugin of that name to the scheduler config, and the rights that it needs.
coexistence:
  # fence: taint the nodes whose room is held for a waiting gang, so that kube-scheduler keeps off.
  fence: false
  # gang-budget: a PodDisruptionBudget per running gang. It also makes `kubectl drain` wait.
  gangBudget: false

# Pod settings for all components, in Kubernetes' own form. scheduler, controllers, agent, sharding
# and dashboard each take the same keys, which go over these. See docs/reference/chart.md.
env: []
envFrom: []
podLabels: {}
podAnnotations: {}
# Both are merged over the settings that the restricted Pod Security profile asks for.
podSecurityContext: {}
securityContext: {}
nodeSelector: {}
tolerations: []
affinity: {}
# Empty: spread over nodes where possible.
topologySpreadConstraints: []
# Empty: the chart's own PriorityClass.
priorityClassName: ""
volumes: []
volumeMounts: []

# A FlowSchema that keeps Lease renewals from waiting behind binds in a busy API server.
leaseFlowSchema: true

# Before an upgrade, a hook Job checks each config that these values give as text.
configCheck: true

logFormat: text
# debug, info or warning. Empty: info. Each component takes this key too.
logLevel: ""

# For every object of the chart. Under a component, the same key labels its Deployment.
labels: {}

userRoles:
  # For the ClusterRoles view and edit, so that roles of your own can aggregate them.
  labels: {}
  # Groups that get the ClusterRole viewer, such as system:authenticated. It shows queues, nodes
  # and everyone's PodGroups, and no pods.
  viewerGroups: []

# For the chart's Services. Empty: the cluster's default.
service:
  ipFamilyPolicy: ""
  ipFamilies: []

monitoring:
  # These two need the Prometheus Operator's CRDs.
  serviceMonitor: false
  alerts: false
  # A ConfigMap for Grafana's dashboard sidecar.
  dashboard: false
  # For all three, so that your Prometheus and Grafana select them.
  labels: {}

# The values of Volcano's chart, under basic and custom, are taken too. volcano-values.yaml says how.
custom:
  # Turns NamespaceQueues on, with the scheduler config and the tenant role that they need.
  namespace_queue_enable: false
