apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: podgroups.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: PodGroup
    listKind: PodGroupList
    plural: podgroups
    singular: podgroup
    shortNames:
    - pg
    - podgroup-v1beta1
  versions:
  - name: v1beta1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: STATUS
      jsonPath: .status.phase
      type: string
      priority: 0
    - name: minMember
      jsonPath: .spec.minMember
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
        description: Pods that start together or not at all.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              minMember:
                description: Pods that must fit before any of them is bound.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              minTaskMember:
                additionalProperties:
                  type: integer
                description: Minimum by role. Ignored if its sum exceeds minMember.
                type: object
              minResources:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                  x-kubernetes-int-or-string: true
                description: What the queue must have free to admit the group.
                type: object
              queue:
                default: default
                description: The queue that pays for the group.
                maxLength: 253
                type: string
              priorityClassName:
                description: 'Unset or unknown: the default class.'
                maxLength: 253
                type: string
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
              subGroupPolicy:
                items:
                  description: Splits the group into smaller gangs.
                  properties:
                    name:
                      maxLength: 253
                      type: string
                    labelSelector:
                      properties:
                        matchLabels:
                          additionalProperties:
                            type: string
                          type: object
                        matchExpressions:
                          items:
                            properties:
                              key:
                                type: string
                              operator:
                                type: string
                              values:
                                items:
                                  type: string
                                type: array
                            required:
                            - key
                            - operator
                            type: object
                          type: array
                      type: object
                      description: The pods that it covers.
                    matchLabelKeys:
                      description: Pods with equal values for these labels form one subgroup.
                      items:
                        type: string
                      type: array
                    subGroupSize:
                      default: 1
                      description: Pods of a subgroup that start together.
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    minSubGroups:
                      default: 0
                      description: Subgroups that the group needs to start.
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
                  type: object
                maxItems: 2000
                type: array
            type: object
          status:
            properties:
              phase:
                enum:
                - Pending
                - Inqueue
                - Running
                - Unknown
                - Completed
                type: string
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
              startedMinMember:
                description: The minimum that the running group last met. A raised one is no failure.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              succeededPods:
                items:
                  description: Pods that have succeeded, and count toward the same minimums.
                  properties:
                    role:
                      type: string
                    labels:
                      additionalProperties:
                        type: string
                      description: Those that subgroups go by.
                      type: object
                    names:
                      items:
                        type: string
                      type: array
                  type: object
                type: array
                description: They count toward the group's minimums even after they are deleted.
              expectedStartTime:
                format: date-time
                type: string
                description: When the room reserved for the group should be free, by the estimates.
              expectedStartLearned:
                type: boolean
                description: True if that time rests on run times that were learned, not stated.
              learnedRunTime:
                type: string
                description: How long it should run, by earlier work. A stated estimate comes first.
              conditions:
                items:
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    transitionID:
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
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
            type: object
        type: object
        x-kubernetes-validations:
        - message: a group that runs cannot move to another queue until it ends
          rule: '!has(oldSelf.status) || !has(oldSelf.status.phase) || !(oldSelf.status.phase in [''Running'',
            ''Unknown'']) || self.metadata.name.startsWith(''podgroup-'') || has(self.spec) && has(oldSelf.spec)
            && self.spec.queue == oldSelf.spec.queue || (!has(self.spec) || self.spec.queue in ['''',
            ''default'']) && (!has(oldSelf.spec) || oldSelf.spec.queue in ['''', ''default''])'
