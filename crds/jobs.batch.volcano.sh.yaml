apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: Job
    listKind: JobList
    plural: jobs
    singular: job
    shortNames:
    - vcjob
    - vj
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: STATUS
      jsonPath: .status.state.phase
      type: string
      priority: 0
    - name: minAvailable
      jsonPath: .status.minAvailable
      type: integer
      priority: 0
    - name: RUNNINGS
      jsonPath: .status.running
      type: integer
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    - name: QUEUE
      jsonPath: .spec.queue
      type: string
      priority: 1
    schema:
      openAPIV3Schema:
        description: Tasks of pods that run as one gang.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              tasks:
                items:
                  description: Pods made from one template.
                  properties:
                    name:
                      description: If empty, default<position>.
                      maxLength: 63
                      pattern: ^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$
                      type: string
                    replicas:
                      default: 0
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minAvailable:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                      description: If unset, all replicas.
                    template:
                      description: A pod template.
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    policies:
                      description: Tried before the Job's.
                      items:
                        description: Takes an action on an event or an exit code.
                        properties:
                          action:
                            enum: &id003
                            - AbortJob
                            - ResumeJob
                            - RestartJob
                            - RestartTask
                            - RestartPartition
                            - RestartPod
                            - TerminateJob
                            - CompleteJob
                            type: string
                          event:
                            enum: &id004
                            - '*'
                            - PodFailed
                            - PodEvicted
                            - PodPending
                            - TaskCompleted
                            - TaskFailed
                            - Unknown
                            - JobUpdated
                            type: string
                          events:
                            items:
                              enum: &id005
                              - '*'
                              - PodFailed
                              - PodEvicted
                              - PodPending
                              - TaskCompleted
                              - TaskFailed
                              - Unknown
                              - JobUpdated
                              type: string
                            maxItems: 64
                            type: array
                          exitCode:
                            type: integer
                            description: Of any container of a failed pod.
                          timeout:
                            maxLength: 64
                            pattern: "^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h|d))+)$"
                            type: string
                            description: Act only if the cause lasts this long.
                        required: &id006
                        - action
                        type: object
                        x-kubernetes-validations: &id007
                        - message: a policy needs either events or an exitCode, not both
                          rule: has(self.exitCode) != (has(self.event) || has(self.events) && size(self.events)
                            > 0)
                        - message: 0 is not a valid exitCode
                          rule: '!has(self.exitCode) || self.exitCode != 0'
                      maxItems: 64
                      type: array
                    maxRetry:
                      default: 3
                      description: Container restarts that raise TaskFailed. 0 means 3.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    topologyPolicy:
                      enum:
                      - ''
                      - none
                      - best-effort
                      - restricted
                      - single-numa-node
                      type: string
                    dependsOn:
                      description: Delays a task's pods until other tasks have their minimum ready or
                        succeeded.
                      properties:
                        name:
                          items:
                            type: string
                          type: array
                        iteration:
                          enum:
                          - any
                          - all
                          type: string
                      type: object
                    partitionPolicy:
                      description: Splits a task into equal gangs.
                      properties:
                        totalPartitions:
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        partitionSize:
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        minPartitions:
                          default: 0
                          description: Partitions that the Job needs to start.
                          format: int32
                          maximum: 2147483647
                          minimum: 0
                          type: integer
                        networkTopology:
                          description: Keeps pods inside one HyperNode.
                          properties:
                            mode:
                              default: hard
                              description: Whether the limit is binding.
                              enum: &id001
                              - hard
                              - soft
                              type: string
                            highestTierAllowed:
                              minimum: 0
                              type: integer
                              description: The limit, as a tier.
                            highestTierName:
                              description: The limit, as a HyperNode's tierName.
                              maxLength: 253
                              type: string
                          type: object
                          x-kubernetes-validations: &id002
                          - message: must not specify 'highestTierAllowed' and 'highestTierName' together
                            rule: '!has(self.highestTierAllowed) || !has(self.highestTierName) || self.highestTierName
                              == '''''
                      required:
                      - totalPartitions
                      - partitionSize
                      type: object
                  type: object
                  x-kubernetes-validations:
                  - message: a task's minAvailable must not exceed its replicas
                    rule: '!has(self.minAvailable) || self.minAvailable <= self.replicas'
                  - message: replicas must equal totalPartitions * partitionSize
                    rule: '!has(self.partitionPolicy) || self.replicas == self.partitionPolicy.totalPartitions
                      * self.partitionPolicy.partitionSize'
                  - message: minPartitions must not exceed totalPartitions
                    rule: '!has(self.partitionPolicy) || self.partitionPolicy.minPartitions <= self.partitionPolicy.totalPartitions'
                  - message: minAvailable must equal minPartitions * partitionSize
                    rule: '!has(self.partitionPolicy) || !has(self.minAvailable) || self.partitionPolicy.minPartitions
                      == 0 || self.minAvailable == self.partitionPolicy.minPartitions * self.partitionPolicy.partitionSize'
                maxItems: 2000
                minItems: 1
                type: array
              schedulerName:
                default: volcano-py
                maxLength: 63
                type: string
              queue:
                default: default
                description: The queue that pays for the Job.
                maxLength: 253
                type: string
              minAvailable:
                description: 'The gang''s size. 0: the sum of task minimums.'
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              derivedMinAvailable:
                description: Set by the controller. While it equals minAvailable, both follow the tasks.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              minSuccess:
                format: int32
                maximum: 2147483647
                minimum: 1
                type: integer
                description: Successes that complete the Job.
              maxRetry:
                default: 3
                description: Restarts that fail the Job, disruptions aside. 0 means 3.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              ttlSecondsAfterFinished:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              priorityClassName:
                maxLength: 253
                type: string
              runningEstimate:
                maxLength: 64
                pattern: "^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h|d))+)$"
                type: string
                description: How long it will run.
              networkTopology:
                description: Keeps pods inside one HyperNode.
                properties:
                  mode:
                    default: hard
                    description: Whether the limit is binding.
                    enum: *id001
                    type: string
                  highestTierAllowed:
                    minimum: 0
                    type: integer
                    description: The limit, as a tier.
                  highestTierName:
                    description: The limit, as a HyperNode's tierName.
                    maxLength: 253
                    type: string
                type: object
                x-kubernetes-validations: *id002
              plugins:
                additionalProperties:
                  default: []
                  items:
                    type: string
                  type: array
                description: Arguments, such as --port=2222, by plugin name.
                type: object
              volumes:
                items:
                  description: A claim that every pod mounts.
                  properties:
                    mountPath:
                      maxLength: 4096
                      pattern: ^[^:]+$
                      type: string
                    volumeClaimName:
                      description: An existing claim, or the one generated.
                      maxLength: 253
                      pattern: ^([a-z0-9]([-a-z0-9.]*[a-z0-9])?)?$
                      type: string
                    volumeClaim:
                      type: object
                      description: The spec of a claim to create.
                      x-kubernetes-preserve-unknown-fields: true
                  required:
                  - mountPath
                  type: object
                  x-kubernetes-validations:
                  - message: a volume needs either volumeClaimName or volumeClaim, not both
                    rule: 'has(self.volumeClaimName) && self.volumeClaimName != '''' ? !has(self.volumeClaim)
                      || self.volumeClaimName.matches(''-pvc-[0-9a-z]{12}$'') : has(self.volumeClaim)'
                maxItems: 64
                type: array
              policies:
                items:
                  description: Takes an action on an event or an exit code.
                  properties:
                    action:
                      enum: *id003
                      type: string
                    event:
                      enum: *id004
                      type: string
                    events:
                      items:
                        enum: *id005
                        type: string
                      maxItems: 64
                      type: array
                    exitCode:
                      type: integer
                      description: Of any container of a failed pod.
                    timeout:
                      maxLength: 64
                      pattern: "^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h|d))+)$"
                      type: string
                      description: Act only if the cause lasts this long.
                  required: *id006
                  type: object
                  x-kubernetes-validations: *id007
                maxItems: 64
                type: array
            required:
            - tasks
            type: object
            x-kubernetes-validations:
            - message: minAvailable must not exceed the total of replicas
              rule: '!has(self.minAvailable) || self.minAvailable <= self.tasks.map(t, t.replicas).sum()
                || has(self.derivedMinAvailable) && self.derivedMinAvailable == self.minAvailable'
            - message: a Job may have at most 100,000 replicas in all; split it
              rule: self.tasks.map(t, t.replicas).sum() <= 100000
            - message: schedulerName cannot change
              rule: self.schedulerName == oldSelf.schedulerName
            - message: tasks cannot be added or removed
              rule: size(self.tasks) == size(oldSelf.tasks)
          status:
            properties:
              state:
                properties:
                  phase:
                    default: Pending
                    enum:
                    - Pending
                    - Running
                    - Restarting
                    - Aborting
                    - Aborted
                    - Terminating
                    - Terminated
                    - Completing
                    - Completed
                    - Failed
                    type: string
                  reason:
                    type: string
                  message:
                    type: string
                  lastTransitionTime:
                    format: date-time
                    type: string
                type: object
              minAvailable:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              pending:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              running:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              succeeded:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              failed:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              terminating:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              unknown:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              taskStatusCount:
                additionalProperties:
                  properties:
                    phase:
                      additionalProperties:
                        type: integer
                      type: object
                  type: object
                type: object
              version:
                description: Rises each time that the whole Job is stopped.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              retryCount:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              runningDuration:
                description: From creation to the last change of phase.
                type: string
              controlledResources:
                additionalProperties:
                  type: string
                type: object
              conditions:
                items:
                  properties:
                    status:
                      enum:
                      - Pending
                      - Running
                      - Restarting
                      - Aborting
                      - Aborted
                      - Terminating
                      - Terminated
                      - Completing
                      - Completed
                      - Failed
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                  required:
                  - status
                  type: object
                type: array
              attempts:
                items:
                  description: One run of a gang in one place.
                  properties:
                    number:
                      description: Counts from 1, also when earlier ones are dropped.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    waitingSince:
                      format: date-time
                      type: string
                      description: When it began to wait for room.
                    startedAt:
                      description: When its first pod was bound.
                      format: date-time
                      type: string
                    endedAt:
                      format: date-time
                      type: string
                      description: Unset while it runs.
                    queue:
                      type: string
                    pods:
                      description: The most that ran at once.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    accelerators:
                      description: The most that it held at once.
                      type: number
                    nodeCount:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    nodes:
                      description: The first 16 by name.
                      items:
                        type: string
                      type: array
                    reason:
                      description: 'Why it ended, or lost some pods: one of Completed, Failed, Deleted,
                        Evicted, Moved, Released, Drained, NodeLost, TimeLimit, Unknown.'
                      type: string
                    message:
                      description: The details, such as the rule behind an eviction.
                      type: string
                    action:
                      description: The scheduler's action that evicted it.
                      type: string
                    preemptor:
                      description: The job that got its room.
                      type: string
                    timeLimitSeconds:
                      type: integer
                      description: Its time limit, if it had one.
                  required:
                  - startedAt
                  type: object
                type: array
                description: Its last 10 runs, oldest first. The scheduler writes them.
              ledger:
                description: The controller's own notes, which let it go on after a restart. Not for clients.
                properties:
                  pods:
                    additionalProperties:
                      pattern: ^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$
                      type: string
                    description: Indexes seen, by task. A missing one was evicted.
                    type: object
                  succeeded:
                    additionalProperties:
                      pattern: ^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$
                      type: string
                    description: Indexes that are done, even if their pods are deleted.
                    type: object
                  disrupted:
                    additionalProperties:
                      pattern: ^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$
                      type: string
                    description: Indexes lost to a disruption and not yet started again.
                    type: object
                  excusedRetries:
                    description: Restarts that are not held against maxRetry.
                    format: int32
                    maximum: 2147483647
                    minimum: 0
                    type: integer
                  timers:
                    items:
                      description: A policy's action that waits for its timeout.
                      properties:
                        event:
                          enum:
                          - '*'
                          - PodFailed
                          - PodEvicted
                          - PodPending
                          - TaskCompleted
                          - TaskFailed
                          - Unknown
                          - JobUpdated
                          type: string
                        action:
                          enum:
                          - AbortJob
                          - ResumeJob
                          - RestartJob
                          - RestartTask
                          - RestartPartition
                          - RestartPod
                          - TerminateJob
                          - CompleteJob
                          type: string
                        due:
                          format: date-time
                          type: string
                        task:
                          type: string
                        indexes:
                          pattern: ^[0-9]+(-[0-9]+)?(,[0-9]+(-[0-9]+)?)*$
                          type: string
                          description: Of the pods that raised the event.
                      required:
                      - event
                      - action
                      - due
                      type: object
                    type: array
                  restarting:
                    description: What a partial restart replaces.
                    properties:
                      task:
                        type: string
                      start:
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                      stop:
                        format: int32
                        maximum: 2147483647
                        minimum: 0
                        type: integer
                    required:
                    - task
                    - start
                    - stop
                    type: object
                  lastCommand:
                    description: The UID of the Command last taken.
                    type: string
                type: object
            type: object
            default:
              state:
                phase: Pending
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a Job's name must be no more than 63 characters
          rule: size(self.metadata.name) <= 63
        - message: queue cannot change unless the Job waits or is suspended
          rule: self.spec.queue == oldSelf.spec.queue || !has(oldSelf.status) || !has(oldSelf.status.state)
            || oldSelf.status.state.phase == 'Aborted' || oldSelf.status.state.phase == 'Pending' && (!has(oldSelf.status.running)
            || oldSelf.status.running == 0)
