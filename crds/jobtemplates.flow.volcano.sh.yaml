apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jobtemplates.flow.volcano.sh
spec:
  group: flow.volcano.sh
  scope: Namespaced
  names:
    kind: JobTemplate
    listKind: JobTemplateList
    plural: jobtemplates
    singular: jobtemplate
    shortNames:
    - jt
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    schema:
      openAPIV3Schema:
        description: A Job's spec, for the steps of JobFlows.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            description: A Job's spec.
            type: object
            x-kubernetes-preserve-unknown-fields: true
          status:
            properties:
              jobDependsOnList:
                description: The Jobs that were made from it.
                items:
                  type: string
                type: array
            type: object
        type: object
