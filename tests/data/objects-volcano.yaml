# What Volcano leaves in a cluster, written from its types and the source of its controllers.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
  annotations: {volcano.sh/hierarchy: root/research, volcano.sh/hierarchy-weights: 1/3}
spec:
  weight: 3
  parent: root
  reclaimable: true
  dequeueStrategy: traverse
  type: kube
  capability: {cpu: "64"}
  guarantee: {}
  extendClusters: [{name: east, weight: 1, capacity: {cpu: "8"}}]
status: {state: Open, running: 1, allocated: {cpu: "0"}, reservation: {}}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata: {name: rack}
spec:
  tier: 1
  members: [{type: Node, selector: {exactMatch: {name: node-0}}}]
status: {nodeCount: 1}
---
apiVersion: shard.volcano.sh/v1alpha1
kind: NodeShard
metadata: {name: agent-scheduler}
spec: {nodesDesired: [node-1]}
status: {nodesInUse: [node-1], lastUpdateTime: "2026-01-01T00:00:00Z"}
---
apiVersion: batch.volcano.sh/v1alpha1
kind: CronJob
metadata: {name: once, uid: uid-of-once}
spec:
  schedule: "@every 876000h"
  timeZone: Asia/Shanghai
  concurrencyPolicy: Forbid
  suspend: false
  successfulJobsHistoryLimit: 3
  failedJobsHistoryLimit: 1
  jobTemplate:
    metadata: {labels: {team: vision}}
    spec:
      schedulerName: volcano
      queue: research
      maxRetry: 3
      minAvailable: 1
      tasks:
        - name: w
          replicas: 1
          minAvailable: 1
          maxRetry: 3
          template:
            metadata: {}
            spec:
              restartPolicy: Never
              containers: [{name: main, image: "busybox:1.36.1", resources: {}}]
status:
  lastScheduleTime: "2026-01-01T00:00:00Z"
  lastSuccessfulTime: "2025-12-31T00:10:00Z"
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata: {name: last}
spec:
  queue: research
  maxRetry: 5
  tasks:
    - name: w
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "busybox:1.36.1", command: ["true"]}]
---
# The Job of the step `first` has gone by its TTL, and that of `train` runs.
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata: {name: flow, uid: uid-of-flow}
spec:
  jobRetainPolicy: retain
  flows:
    - name: first
    - name: train
      dependsOn: {targets: [first]}
    - name: last
      dependsOn:
        targets: [train]
        probe: {taskStatusList: [{taskName: w, phase: Completed}]}
      patch: {jobSpec: {queue: default, maxRetry: 3, runningEstimate: 1h0m0s}}
status:
  state: {phase: Running}
  runningJobs: [flow-train]
  conditions:
    flow-train:
      phase: Running
      createTime: "2026-01-01T00:10:00Z"
      taskStatusCount: {w: {phase: {Running: 1}}}
  jobStatusList:
    - name: flow-first
      state: Completed
      startTimestamp: "2026-01-01T00:00:00Z"
      endTimestamp: "2026-01-01T00:10:00Z"
      runningHistories: [{state: Completed, startTimestamp: "2026-01-01T00:10:00Z"}]
    - name: flow-train
      state: Running
      restartCount: 1
      startTimestamp: "2026-01-01T00:10:00Z"
      runningHistories: [{state: Running, startTimestamp: "2026-01-01T00:11:00Z"}]
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: flow-train
  uid: uid-of-train
  ownerReferences:
    - {apiVersion: flow.volcano.sh/v1alpha1, kind: JobFlow, name: flow, uid: uid-of-flow, controller: true}
spec:
  schedulerName: volcano
  queue: research
  maxRetry: 3
  minAvailable: 1
  plugins: {env: [], ssh: [--no-root]}
  policies: [{event: PodEvicted, action: RestartJob, timeout: 10m0s}]
  tasks:
    - name: w
      replicas: 1
      minAvailable: 1
      maxRetry: 3
      template:
        metadata: {}
        spec:
          restartPolicy: Never
          containers: [{name: main, image: "busybox:1.36.1", resources: {}}]
status:
  state: {phase: Running, lastTransitionTime: "2026-01-01T00:11:00Z"}
  minAvailable: 1
  running: 1
  version: 2
  retryCount: 1
  runningDuration: 1m0.52s
  controlledResources: {plugin-env: env, plugin-ssh: ssh}
  taskStatusCount: {w: {phase: {Running: 1}}}
  conditions:
    - {status: Pending, lastTransitionTime: "2026-01-01T00:10:00Z"}
    - {status: Running, lastTransitionTime: "2026-01-01T00:11:00Z"}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: PodGroup
metadata:
  name: flow-train-uid-of-train
  ownerReferences:
    - {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: flow-train, uid: uid-of-train, controller: true}
spec: {minMember: 1, minTaskMember: {w: 1}, minResources: {pods: "1", count/pods: "1"}, queue: research}
status:
  phase: Running
  running: 1
  conditions:
    - type: Scheduled
      status: "True"
      reason: tasks in gang are ready to be scheduled
      transitionID: 6f1f2a34-0000-4000-8000-000000000001
      lastTransitionTime: "2026-01-01T00:11:00Z"
---
apiVersion: v1
kind: Secret
metadata:
  name: flow-train-ssh
  ownerReferences:
    - {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: flow-train, uid: uid-of-train, controller: true}
data: {id_rsa: eA==, id_rsa.pub: eQ==, authorized_keys: eQ==, config: eg==}
---
apiVersion: v1
kind: Pod
metadata:
  name: flow-train-w-0
  ownerReferences:
    - {apiVersion: batch.volcano.sh/v1alpha1, kind: Job, name: flow-train, uid: uid-of-train, controller: true}
  labels: {volcano.sh/job-name: flow-train, volcano.sh/task-spec: w, volcano.sh/task-index: "0"}
  annotations:
    scheduling.k8s.io/group-name: flow-train-uid-of-train
    volcano.sh/job-name: flow-train
    volcano.sh/job-version: "2"
    volcano.sh/job-retry-count: "1"
    volcano.sh/task-spec: w
    volcano.sh/task-index: "0"
    volcano.sh/queue-name: research
spec:
  schedulerName: volcano
  nodeName: node-0
  restartPolicy: Never
  containers: [{name: main, image: "busybox:1.36.1"}]
status: {phase: Running}
