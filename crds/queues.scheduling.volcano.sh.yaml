apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: queues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Cluster
  names:
    kind: Queue
    listKind: QueueList
    plural: queues
    singular: queue
    shortNames:
    - q
    - queue-v1beta1
  versions:
  - name: v1beta1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: PARENT
      jsonPath: .spec.parent
      type: string
      priority: 0
    schema:
      openAPIV3Schema:
        description: A tenant's share of the cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the queue may use, and where it stands among the others.
            properties:
              capability:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                  x-kubernetes-int-or-string: true
                description: The hard ceiling.
                type: object
              deserved:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                  x-kubernetes-int-or-string: true
                description: The share that can be lent and taken back.
                type: object
              guarantee:
                properties:
                  resource:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 64
                      minimum: 0
                      pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
                description: The floor, withheld from other queues.
              reclaimable:
                description: 'False: other queues never evict from this one.'
                type: boolean
              priority:
                description: Higher is served first.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              dequeueStrategy:
                default: traverse
                description: traverse skips a blocked group; fifo waits for it.
                enum:
                - fifo
                - traverse
                type: string
              maxRunTime:
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 3d
                  rule: "self.matches(r'^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h|d))+)$')"
                description: Work here, and in the queues below, is ended after this long, as in 3d.
              weight:
                default: 1
                description: Relative share, for proportion.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              parent:
                description: The parent queue; root if empty.
                maxLength: 253
                type: string
              allowedNamespaces:
                description: Namespaces that may attach a NamespaceQueue, or '*'. If any are listed, no
                  others may submit work either.
                items:
                  type: string
                type: array
              minRuntime:
                maxLength: 64
                type: string
                x-kubernetes-validations:
                - message: must be a duration such as 90s, 1h30m or 3d
                  rule: "self.matches(r'^\\+?(0|(([0-9]+(?:\\.[0-9]*)?|\\.[0-9]+)(ns|us|\xB5s|\u03BCs|ms|s|m|h|d))+)$')"
                description: How long a gang runs before it may be preempted, reclaimed or moved. The
                  parent's if unset.
              affinity:
                description: The groups of nodes that the queue's work may use, for the plugin nodegroup.
                properties:
                  nodeGroupAffinity:
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          type: string
                        type: array
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          type: string
                        type: array
                    type: object
                  nodeGroupAntiAffinity:
                    properties:
                      requiredDuringSchedulingIgnoredDuringExecution:
                        items:
                          type: string
                        type: array
                      preferredDuringSchedulingIgnoredDuringExecution:
                        items:
                          type: string
                        type: array
                    type: object
                type: object
              budgets:
                description: Accelerator-hours for a day, a week or a month.
                items:
                  description: What a queue and all queues under it may use in each period.
                  properties:
                    acceleratorHours:
                      description: The hours of each period.
                      minimum: 0
                      type: number
                    period:
                      description: A calendar day, week (from Monday) or month, in UTC.
                      enum:
                      - day
                      - week
                      - month
                      type: string
                    model:
                      description: 'Counts only this accelerator model. Unset: all.'
                      maxLength: 253
                      type: string
                    whenSpent:
                      default: Wait
                      description: 'Wait: new work waits for the next period. Borrow: it runs only on
                        idle accelerators, and is reclaimed first.'
                      enum:
                      - Wait
                      - Borrow
                      type: string
                  required:
                  - acceleratorHours
                  - period
                  type: object
                maxItems: 32
                type: array
              type:
                description: Stored only.
                maxLength: 253
                type: string
              extendClusters:
                description: Stored only.
                items:
                  properties:
                    name:
                      type: string
                    weight:
                      type: integer
                    capacity:
                      additionalProperties:
                        anyOf:
                        - type: integer
                        - type: string
                        maxLength: 64
                        minimum: 0
                        pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                        x-kubernetes-int-or-string: true
                      type: object
                  type: object
                type: array
            type: object
            x-kubernetes-validations:
            - message: a guarantee needs a deserved that is at least as large
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || [''cpu'', ''memory'', ''nvidia.com/gpu''].all(name, !(has(self.guarantee)
                && has(self.guarantee.resource) && name in self.guarantee.resource && (type(self.guarantee.resource[name])
                == int ? quantity(''0'').add(int(self.guarantee.resource[name])) : quantity(self.guarantee.resource[name])).isGreaterThan(has(self.deserved)
                && name in self.deserved ? (type(self.deserved[name]) == int ? quantity(''0'').add(int(self.deserved[name]))
                : quantity(self.deserved[name])) : quantity(''0''))))'
            - message: a guarantee needs a deserved that is at least as large
              rule: '[''cpu'', ''memory'', ''nvidia.com/gpu''].all(name, !(has(self.guarantee) && has(self.guarantee.resource)
                && name in self.guarantee.resource && (type(self.guarantee.resource[name]) == int ? quantity(''0'').add(int(self.guarantee.resource[name]))
                : quantity(self.guarantee.resource[name])).isGreaterThan(has(self.deserved) && name in
                self.deserved ? (type(self.deserved[name]) == int ? quantity(''0'').add(int(self.deserved[name]))
                : quantity(self.deserved[name])) : quantity(''0''))) || has(oldSelf.guarantee) && has(oldSelf.guarantee.resource)
                && name in oldSelf.guarantee.resource && (type(oldSelf.guarantee.resource[name]) == int
                ? quantity(''0'').add(int(oldSelf.guarantee.resource[name])) : quantity(oldSelf.guarantee.resource[name])).isGreaterThan(has(oldSelf.deserved)
                && name in oldSelf.deserved ? (type(oldSelf.deserved[name]) == int ? quantity(''0'').add(int(oldSelf.deserved[name]))
                : quantity(oldSelf.deserved[name])) : quantity(''0'')))'
            - message: a deserved amount is above the capability
              optionalOldSelf: true
              rule: 'oldSelf.hasValue() || [''cpu'', ''memory'', ''nvidia.com/gpu''].all(name, !(has(self.deserved)
                && name in self.deserved && has(self.capability) && name in self.capability && (type(self.deserved[name])
                == int ? quantity(''0'').add(int(self.deserved[name])) : quantity(self.deserved[name])).isGreaterThan((type(self.capability[name])
                == int ? quantity(''0'').add(int(self.capability[name])) : quantity(self.capability[name])))
                && (!(name in [''cpu'', ''memory'']) || (type(self.capability[name]) == int ? quantity(''0'').add(int(self.capability[name]))
                : quantity(self.capability[name])).isGreaterThan(quantity(''0'')))))'
            - message: a deserved amount is above the capability
              rule: '[''cpu'', ''memory'', ''nvidia.com/gpu''].all(name, !(has(self.deserved) && name
                in self.deserved && has(self.capability) && name in self.capability && (type(self.deserved[name])
                == int ? quantity(''0'').add(int(self.deserved[name])) : quantity(self.deserved[name])).isGreaterThan((type(self.capability[name])
                == int ? quantity(''0'').add(int(self.capability[name])) : quantity(self.capability[name])))
                && (!(name in [''cpu'', ''memory'']) || (type(self.capability[name]) == int ? quantity(''0'').add(int(self.capability[name]))
                : quantity(self.capability[name])).isGreaterThan(quantity(''0'')))) || has(oldSelf.deserved)
                && name in oldSelf.deserved && has(oldSelf.capability) && name in oldSelf.capability &&
                (type(oldSelf.deserved[name]) == int ? quantity(''0'').add(int(oldSelf.deserved[name]))
                : quantity(oldSelf.deserved[name])).isGreaterThan((type(oldSelf.capability[name]) == int
                ? quantity(''0'').add(int(oldSelf.capability[name])) : quantity(oldSelf.capability[name])))
                && (!(name in [''cpu'', ''memory'']) || (type(oldSelf.capability[name]) == int ? quantity(''0'').add(int(oldSelf.capability[name]))
                : quantity(oldSelf.capability[name])).isGreaterThan(quantity(''0''))))'
            - message: allowedNamespaces must list names, or '*' alone
              rule: '!has(self.allowedNamespaces) || size(self.allowedNamespaces) == 1 || !(''*'' in self.allowedNamespaces)'
          status:
            properties:
              state:
                enum:
                - Open
                - Closing
                - Closed
                - Unknown
                type: string
              allocated:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                  x-kubernetes-int-or-string: true
                type: object
              reservation:
                properties:
                  nodes:
                    items:
                      type: string
                    type: array
                  resource:
                    additionalProperties:
                      anyOf:
                      - type: integer
                      - type: string
                      maxLength: 64
                      minimum: 0
                      pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                      x-kubernetes-int-or-string: true
                    type: object
                type: object
              pending:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              inqueue:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              running:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              unknown:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              completed:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              runningGangs:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Gangs with a placed pod, with or without a PodGroup, in the subtree.
              waitingGangs:
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
                description: Those with pods that have yet to start.
              ignored:
                description: What the spec sets to no effect, under the scheduler's config.
                items:
                  properties:
                    field:
                      description: Such as `deserved`, or `capability[KEY]` for one key.
                      type: string
                    reason:
                      type: string
                  required:
                  - field
                  - reason
                  type: object
                type: array
              budgets:
                description: One for each budget of the spec.
                items:
                  description: How much of one budget is used in the current period.
                  properties:
                    period:
                      enum:
                      - day
                      - week
                      - month
                      type: string
                    model:
                      maxLength: 253
                      type: string
                    acceleratorHours:
                      description: As in the spec.
                      type: number
                    usedHours:
                      type: number
                    state:
                      description: Warning from 80%.
                      enum:
                      - Available
                      - Warning
                      - Spent
                      type: string
                    spentAt:
                      format: date-time
                      type: string
                    resetsAt:
                      description: When the period ends.
                      format: date-time
                      type: string
                  required:
                  - period
                  - resetsAt
                  type: object
                type: array
            type: object
        type: object
