apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: commands.bus.volcano.sh
spec:
  group: bus.volcano.sh
  scope: Namespaced
  names:
    kind: Command
    listKind: CommandList
    plural: commands
    singular: command
  versions:
  - name: v1alpha1
    served: true
    storage: true
    schema:
      openAPIV3Schema:
        description: Asks for one action on a Job or a Queue. It is deleted when it is taken.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          action:
            description: Such as AbortJob, ResumeJob, OpenQueue or CloseQueue.
            type: string
          target:
            properties:
              apiVersion:
                type: string
              kind:
                type: string
              name:
                type: string
              uid:
                type: string
              controller:
                type: boolean
              blockOwnerDeletion:
                type: boolean
            required:
            - apiVersion
            - kind
            - name
            - uid
            type: object
            description: The object to act on.
          reason:
            type: string
          message:
            type: string
        type: object
