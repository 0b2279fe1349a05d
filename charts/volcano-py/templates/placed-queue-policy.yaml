{{- /*
A pod gets the annotation volcano-py.io/queue as it is bound, and a new leader goes by it. A tenant
who could change it would move running work out of its budget and its time limit.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "placed-queue") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [pods]
        operations: [UPDATE]
  matchConditions:
    - name: bound
      expression: oldObject.spec.?nodeName.orValue('') != ''
  validations:
    - reason: Forbidden
      expression: >-
        object.metadata.?annotations[?'volcano-py.io/queue'].orValue('') ==
        oldObject.metadata.?annotations[?'volcano-py.io/queue'].orValue('')
      message: the annotation volcano-py.io/queue says which queue pays for a bound pod, and cannot be changed
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "placed-queue") | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-placed-queue
  validationActions: [Deny]
