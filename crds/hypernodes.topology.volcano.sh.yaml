apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hypernodes.topology.volcano.sh
spec:
  group: topology.volcano.sh
  scope: Cluster
  names:
    kind: HyperNode
    listKind: HyperNodeList
    plural: hypernodes
    singular: hypernode
    shortNames:
    - hn
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Tier
      jsonPath: .spec.tier
      type: integer
      priority: 0
    - name: TierName
      jsonPath: .spec.tierName
      type: string
      priority: 0
    - name: NodeCount
      jsonPath: .status.nodeCount
      type: integer
      priority: 0
    - name: Ready
      jsonPath: .status.conditions[?(@.type=="Ready")].status
      type: string
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: A domain of the network, made of nodes or of HyperNodes of lower tiers.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              tier:
                description: The lower the tier, the closer its nodes are to each other.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              tierName:
                description: A name that workloads can give instead of the tier.
                maxLength: 253
                type: string
              members:
                items:
                  properties:
                    type:
                      enum:
                      - Node
                      - HyperNode
                      type: string
                    selector:
                      properties:
                        exactMatch:
                          properties:
                            name:
                              maxLength: 253
                              pattern: ^[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$
                              type: string
                          required:
                          - name
                          type: object
                        regexMatch:
                          properties:
                            pattern:
                              description: RE2, searched for anywhere in a node's name.
                              minLength: 1
                              type: string
                          required:
                          - pattern
                          type: object
                        labelMatch:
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
                          description: An empty one matches no node.
                      type: object
                      x-kubernetes-validations:
                      - message: must have exactly one of exactMatch, regexMatch and labelMatch
                        rule: '(has(self.exactMatch) ? 1 : 0) + (has(self.regexMatch) ? 1 : 0) + (has(self.labelMatch)
                          ? 1 : 0) == 1'
                  required:
                  - type
                  - selector
                  type: object
                  x-kubernetes-validations:
                  - message: a member of type HyperNode must be selected by exactMatch
                    rule: self.type == 'Node' || has(self.selector.exactMatch)
                maxItems: 20000
                minItems: 1
                type: array
            required:
            - tier
            - members
            type: object
          status:
            properties:
              nodeCount:
                description: The existing nodes below it, at any depth.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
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
                  required:
                  - type
                  - status
                  type: object
                type: array
            type: object
        required:
        - spec
        type: object
