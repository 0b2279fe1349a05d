apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: usagerecords.accounting.volcano-py.io
spec:
  group: accounting.volcano-py.io
  scope: Namespaced
  names:
    kind: UsageRecord
    listKind: UsageRecordList
    plural: usagerecords
    singular: usagerecord
  versions:
  - name: v1alpha1
    served: true
    storage: true
    additionalPrinterColumns:
    - name: BILLED UNTIL
      jsonPath: .spec.billedUntil
      type: string
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: Accelerator-hours and CPU-hours that have been used. Only the scheduler writes it.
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
              billedUntil:
                format: date-time
                type: string
                description: Later use is not in it yet.
              entries:
                items:
                  description: What one namespace used in one queue on one day, of one accelerator model.
                  properties:
                    day:
                      description: In UTC.
                      format: date
                      type: string
                    namespace:
                      type: string
                    queue:
                      type: string
                    ancestors:
                      description: The queues above it then, without root.
                      items:
                        type: string
                      type: array
                    model:
                      description: Unset for pods without accelerators.
                      type: string
                    acceleratorHours:
                      minimum: 0
                      type: number
                    borrowedHours:
                      description: Accelerator-hours beyond the queue's share.
                      minimum: 0
                      type: number
                    lostHours:
                      description: Accelerator-hours lost to evictions and faults.
                      minimum: 0
                      type: number
                    cpuHours:
                      minimum: 0
                      type: number
                  required:
                  - day
                  - namespace
                  - queue
                  type: object
                type: array
            required:
            - version
            type: object
        required:
        - spec
        type: object
