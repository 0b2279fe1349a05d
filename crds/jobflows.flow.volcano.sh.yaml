apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobflows.flow.volcano.sh
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names:
    kind: JobFlow
    listKind: JobFlowList
    plural: jobflows
    singular: jobflow
    shortNames:
    - jf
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
    - name: AGE
      jsonPath: .metadata.creationTimestamp
      type: date
      priority: 0
    - name: REASON
      jsonPath: .status.state.reason
      type: string
      priority: 1
    schema:
      openAPIV3Schema:
        description: Runs Jobs from templates, each once those that it depends on have completed.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            properties:
              flows:
                description: The steps.
                items:
                  description: One Job of a flow.
                  properties:
                    name:
                      description: The name of a JobTemplate in this namespace.
                      minLength: 1
                      type: string
                    dependsOn:
                      properties:
                        targets:
                          description: Steps that must all complete first.
                          items:
                            type: string
                          type: array
                        probe:
                          type: object
                          description: Has no effect, as in Volcano.
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                    patch:
                      properties:
                        jobSpec:
                          description: Merged into the template's spec.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                      type: object
                  required:
                  - name
                  type: object
                type: array
              jobRetainPolicy:
                description: With delete, the Jobs are deleted once the flow has succeeded.
                enum:
                - retain
                - delete
                type: string
            type: object
          status:
            properties:
              state:
                properties:
                  phase:
                    enum:
                    - Pending
                    - Running
                    - Succeed
                    - Failed
                    - Terminating
                    type: string
                  reason:
                    description: Why the flow has failed, or cannot go on.
                    type: string
                  message:
                    type: string
                type: object
              pendingJobs:
                items:
                  type: string
                type: array
              runningJobs:
                items:
                  type: string
                type: array
              completedJobs:
                items:
                  type: string
                type: array
              failedJobs:
                items:
                  type: string
                type: array
              terminatedJobs:
                items:
                  type: string
                type: array
              unKnowJobs:
                description: Jobs that restart or are suspended.
                items:
                  type: string
                type: array
              jobStatusList:
                items:
                  description: What became of a step's Job. It outlives the Job, so that the step never
                    runs again.
                  properties:
                    name:
                      description: The Job's.
                      type: string
                    state:
                      description: The Job's phase.
                      type: string
                    startTimestamp:
                      format: date-time
                      type: string
                    endTimestamp:
                      format: date-time
                      type: string
                    restartCount:
                      format: int32
                      maximum: 2147483647
                      minimum: 0
                      type: integer
                    runningHistories:
                      description: Its latest phases.
                      items:
                        properties:
                          state:
                            type: string
                          startTimestamp:
                            format: date-time
                            type: string
                          endTimestamp:
                            format: date-time
                            type: string
                        type: object
                      type: array
                  type: object
                type: array
              conditions:
                additionalProperties:
                  properties:
                    phase:
                      type: string
                    createTime:
                      format: date-time
                      type: string
                    runningDuration:
                      type: string
                    taskStatusCount:
                      additionalProperties:
                        properties:
                          phase:
                            additionalProperties:
                              type: integer
                            type: object
                        type: object
                      type: object
                  type: object
                type: object
            type: object
        type: object
