# What becomes of each value of Volcano's chart. templates/_volcano-values.tpl reads this file.
# docs/reference/volcano.md describes it.

# Copied as they are to the value of ours on the right.
renamed:
  basic.admission_port: webhook.port
  basic.image_pull_policy: image.pullPolicy
  custom.admission_enable: webhook.enabled
  custom.agent_scheduler_replicas: agent.replicas
  custom.agent_scheduler_sharding_name: agent.shardName
  custom.aggregationRule_labels: userRoles.labels
  custom.controller_config_override: controllers.config
  custom.controller_replicas: controllers.replicas
  custom.scheduler_config_override: scheduler.config
  custom.scheduler_replicas: scheduler.replicas
  custom.scheduler_sharding_name: scheduler.shardName
  custom.sharding_configmap_data: sharding.config
  custom.webhooks_namespace_selector_expressions: webhook.namespaceExpressions

# For each pod setting, the end of Volcano's key for one component, and its key for all of them.
# Where the schedulers share a setting, the agent scheduler takes the batch scheduler's key.
podSettings:
  affinity: {suffix: affinity, fallback: default_affinity}
  labels: {suffix: labels, sharedBySchedulers: true}
  nodeSelector: {suffix: ns, fallback: default_ns}
  podLabels: {suffix: podLabels, sharedBySchedulers: true}
  podSecurityContext: {suffix: sc, fallback: default_sc}
  resources: {suffix: resources, sharedBySchedulers: true}
  securityContext: {suffix: main_csc, fallback: default_csc}
  tolerations: {suffix: tolerations, fallback: default_tolerations}

# For each of our components, the start of the keys that it takes.
components:
  agent: agent_scheduler
  controllers: controller
  dashboard: dashboard
  scheduler: scheduler
  sharding: controller

# The template has a rule for each of these.
translated:
  - basic.image_pull_secret
  - basic.image_registry
  - custom.admission_config_override
  - custom.admission_replicas
  - custom.agent_scheduler_enable
  - custom.agent_scheduler_name
  - custom.agent_scheduler_sharding_mode
  - custom.common_labels
  - custom.controller_enable
  - custom.controller_log_level
  - custom.metrics_enable
  - custom.namespace_queue_enable
  - custom.scheduler_enable
  - custom.scheduler_log_level
  - custom.scheduler_name
  - custom.scheduler_sharding_mode

# Accepted with a note. The keys are regular expressions.
ignored:
  - why: they name Volcano's images; set image.repository and image.tag
    keys:
      - basic.((hypernode_)?controller|(agent_)?scheduler|admission|agent)_image_(name|tag_version)
      - basic.image_tag_version
  - why: the webhook runs in the controllers' pods, which the controller_ values set up
    keys:
      - custom.admission_(affinity|tolerations|sc|main_csc|ns|podLabels|labels|resources|log_level)
  - why: the chart makes the webhook's certificate itself
    keys:
      - basic.admission_secret_name
      - custom.admission_init_(ttl|csc)
  - why: every kind is always validated, and no webhook sees pods
    keys:
      - custom.enabled_admissions
      - custom.(vap|map)_enable
  - why: the controllers always run all their parts, HyperNodes included
    keys:
      - custom.controller_enabled_controllers
      - custom.hypernode_controller_(mode|replicas|affinity|tolerations|sc|main_csc|ns|podLabels|labels|resources|log_level)
  - why: requests are paced by the API server's own flow control
    keys:
      - custom.(scheduler|(hypernode_)?controller)_kube_api_(qps|burst)
  - why: there are no Go threads or profiles to tune
    keys:
      - custom.controller_worker_threads(_for_gc|_for_podgroup)?
      - custom.(scheduler_node_worker_threads|agent_scheduler_worker_count)
      - custom.(go_memlimit|scheduler_pprof)_enable
  - why: the scheduler acts on each change, and always scores all nodes
    keys:
      - custom.scheduler_(schedule_period|percentage_nodes_to_find)
  - why: leaders are always elected
    keys:
      - custom.leader_elect_enable
  - why: metrics are always served, and kube-state-metrics is not installed
    keys:
      - custom.(scheduler|(hypernode_)?controller)_metrics_enable
      - custom.kube_state_metrics_ns
  - why: of Volcano's feature gates only NamespaceQueue is read
    keys:
      - custom.(scheduler|admission)_feature_gates
  - why: a driver's volumes are limited only if its CSINode says so
    keys:
      - custom.ignored_provisioners
  - why: the chart brings its own config files, ConfigMaps and CRDs
    keys:
      - basic.(admission|scheduler|agent_scheduler)_config_file
      - basic.crd_version
      - custom.sharding_configmap_enable
  - why: there is no node agent
    keys:
      - custom.colocation_enable
      - custom.agent_(affinity|tolerations|sc|main_csc|init_csc|ns|resources|supported_features)
      - custom.agent_(extend_resource_(cpu|memory)_name|kube_cgroup_root|cni_config_path)

# Refused if the value matches `if`, and does not match `unless`.
refused:
  custom.colocation_enable:
    if: "true"
    remedy: there is no node agent, and oversubscribed CPU and memory are not scheduled. Give such pods ordinary requests and a low priority.
  custom.scheduler_plugins_dir:
    if: .
    remedy: Go plugins cannot be loaded. Write them in Python; see docs/how-to/write-a-plugin.md.
  basic.scheduler_config_file:
    if: .
    unless: ^config/volcano-scheduler.conf$
    remedy: this chart has no such file. Give its text with --set-file scheduler.config=FILE.
  basic.agent_scheduler_config_file:
    if: .
    unless: ^config/agent-scheduler.conf$
    remedy: this chart has no such file. Give its text with --set-file agent.config=FILE.
  custom.controller_enabled_controllers:
    if: (?i)(^|,) *-(job|queue|pg|gc|cronjob|jobflow|jobtemplate)-controller
    remedy: no single controller can be turned off. Remove the value.
  custom.hypernode_controller_mode:
    if: disabled
    remedy: HyperNodes are always tended. Remove the value, and enable no source of discovery.
  custom.scheduler_feature_gates:
    if: (?i)PriorityClass=false
    remedy: PriorityClasses are always read. Remove the gate, and take the plugin priority and the action preempt out of the config.
