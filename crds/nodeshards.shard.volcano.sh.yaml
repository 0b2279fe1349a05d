apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: nodeshards.shard.volcano.sh
spec:
  group: shard.volcano.sh
  scope: Cluster
  names:
    kind: NodeShard
    listKind: NodeShardList
    plural: nodeshards
    singular: nodeshard
    shortNames:
    - nsh
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Waiting
      jsonPath: .status.waiting.pods
      type: string
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: The nodes of one replica of a scheduler. The replica writes the status.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              nodesDesired:
                description: The nodes that the replica should have.
                items:
                  type: string
                type: array
              nodesKept:
                description: Those that no other shard can draw away.
                items:
                  type: string
                type: array
            required:
            - nodesDesired
            type: object
          status:
            properties:
              nodesInUse:
                description: It may be placing pods on these.
                items:
                  type: string
                type: array
              nodesToAdd:
                description: Desired, but not yet in use.
                items:
                  type: string
                type: array
              nodesToRemove:
                description: In use, but no longer desired.
                items:
                  type: string
                type: array
              queuesInUse:
                description: It alone serves these queues.
                items:
                  type: string
                type: array
              nodesWanted:
                description: Where its waiting pods could start.
                items:
                  type: string
                type: array
              waiting:
                additionalProperties:
                  anyOf:
                  - type: integer
                  - type: string
                  maxLength: 64
                  minimum: 0
                  pattern: ^(\+?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+))(?:([KMGTPE]i|[numkMGTPE])|[eE]([+-]?[0-9]+))?$
                  x-kubernetes-int-or-string: true
                description: What the pods that lack nodes ask for.
                type: object
              waitingSince:
                format: date-time
                type: string
                description: When the oldest of them came.
              lastUpdateTime:
                format: date-time
                type: string
            type: object
        required:
        - spec
        type: object
