{{- /*
A tenant with every right in its own namespace could otherwise forge usage there. So writing a
UsageRecord anywhere takes the right to do the same in this namespace, where the ledger is.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "usage") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [accounting.volcano-py.io]
        apiVersions: ["*"]
        resources: [usagerecords]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - reason: Forbidden
      expression: >-
        authorizer.group('accounting.volcano-py.io').resource('usagerecords')
          .namespace('{{ .Release.Namespace }}')
          .check({'CREATE': 'create', 'UPDATE': 'patch', 'DELETE': 'delete'}[request.operation])
          .allowed()
      message: usage is written by the scheduler, and by those who may write it in the namespace {{ .Release.Namespace }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "usage") | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-usage
  validationActions: [Deny]
