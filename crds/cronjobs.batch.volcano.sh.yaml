apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: cronjobs.batch.volcano.sh
spec:
  group: batch.volcano.sh
  scope: Namespaced
  names:
    kind: CronJob
    listKind: CronJobList
    plural: cronjobs
    singular: cronjob
    shortNames:
    - cronvcjob
    - cronvj
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: SCHEDULE
      jsonPath: .spec.schedule
      type: string
      priority: 0
    - name: TIMEZONE
      jsonPath: .spec.timeZone
      type: string
      priority: 0
    - name: SUSPEND
      jsonPath: .spec.suspend
      type: boolean
      priority: 0
    - name: LAST SCHEDULE
      jsonPath: .status.lastScheduleTime
      type: date
      priority: 0
    - name: REASON
      jsonPath: .status.reason
      type: string
      priority: 0
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    schema:
      openAPIV3Schema:
        description: Makes a Job at each time that a schedule names.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              schedule:
                description: Five cron fields, a name such as @daily, or @every 90m.
                type: string
              timeZone:
                type: string
                description: An IANA name. If unset, UTC.
              startingDeadlineSeconds:
                minimum: 0
                type: integer
                description: A slot that cannot start within this time is skipped.
              concurrencyPolicy:
                default: Allow
                description: What a slot does while an earlier Job has not finished.
                enum:
                - Allow
                - Forbid
                - Replace
                type: string
              suspend:
                default: false
                description: Makes no new Jobs. Those that exist go on.
                type: boolean
              successfulJobsHistoryLimit:
                default: 3
                description: Completed Jobs to keep.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              failedJobsHistoryLimit:
                default: 1
                description: Failed and Terminated Jobs to keep.
                format: int32
                maximum: 2147483647
                minimum: 0
                type: integer
              jobTemplate:
                properties:
                  metadata:
                    properties:
                      labels:
                        additionalProperties:
                          type: string
                        type: object
                      annotations:
                        additionalProperties:
                          type: string
                        type: object
                      name:
                        description: Not used.
                        type: string
                      namespace:
                        description: Not used.
                        type: string
                      finalizers:
                        description: Not used.
                        items:
                          type: string
                        type: array
                    type: object
                  spec:
                    description: A Job's spec.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                type: object
            required:
            - schedule
            - jobTemplate
            type: object
          status:
            properties:
              active:
                description: The Jobs that have not finished.
                items:
                  properties:
                    apiVersion:
                      type: string
                    kind:
                      type: string
                    namespace:
                      type: string
                    name:
                      type: string
                    uid:
                      type: string
                    resourceVersion:
                      type: string
                    fieldPath:
                      type: string
                  type: object
                type: array
              lastScheduleTime:
                format: date-time
                type: string
                description: The last slot that started.
              lastSuccessfulTime:
                format: date-time
                type: string
                description: When a Job last completed.
              reason:
                description: Set while the latest slot has not started.
                type: string
              message:
                type: string
            type: object
        required:
        - spec
        type: object
        x-kubernetes-validations:
        - message: a CronJob's name must be no more than 52 characters
          rule: size(self.metadata.name) <= 52
