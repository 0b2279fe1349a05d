apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: runtimehistories.accounting.volcano-py.io
spec:
  group: accounting.volcano-py.io
  scope: Namespaced
  names:
    kind: RunTimeHistory
    listKind: RunTimeHistoryList
    plural: runtimehistories
    singular: runtimehistory
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: How long each kind of job has lately run. Only the scheduler writes it.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              version:
                description: Of this format. A later one is left alone.
                minimum: 1
                type: integer
              kinds:
                description: The one that ran last comes last.
                items:
                  properties:
                    id:
                      description: A hash of the owner and the name pattern, with or without size.
                      type: string
                    seconds:
                      description: How long its last runs took, oldest first.
                      items:
                        maximum: 31536000
                        minimum: 1
                        type: integer
                      type: array
                  required:
                  - id
                  - seconds
                  type: object
                type: array
            required:
            - version
            type: object
        required:
        - spec
        type: object
