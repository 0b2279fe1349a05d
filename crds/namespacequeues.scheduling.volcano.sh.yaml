apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: namespacequeues.scheduling.volcano.sh
spec:
  group: scheduling.volcano.sh
  scope: Namespaced
  names:
    kind: NamespaceQueue
    listKind: NamespaceQueueList
    plural: namespacequeues
    singular: namespacequeue
    shortNames:
    - nq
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
    - name: STATE
      jsonPath: .status.state
      type: string
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: A queue that a tenant manages, inside what a Queue grants its namespace.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: What the queue may use of its parent's share.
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
              parent:
                default: cluster/default
                description: A NamespaceQueue in this namespace, or cluster/<name> for a Queue.
                maxLength: 261
                type: string
              state:
                default: Open
                description: Closed takes no new work.
                enum:
                - Open
                - Closed
                type: string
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
              conditions:
                items:
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    observedGeneration:
                      type: integer
                    lastTransitionTime:
                      format: date-time
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                  type: object
                type: array
            type: object
        type: object
        x-kubernetes-validations:
        - message: the parent can change only once the queue is Closed and drained
          rule: '!has(self.spec) || !has(oldSelf.spec) || self.spec.parent == oldSelf.spec.parent || !has(oldSelf.status)
            || !has(oldSelf.status.state) || oldSelf.status.state == ''Closed'''
