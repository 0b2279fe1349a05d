{{- /*
The scheduler sends a file that its config names to an address that its config names, and that file
could be its own account's token. So the author must be able to run a pod as the scheduler already.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "token") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [{{ .Release.Name }}-scheduler-configmap]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: new-data
      expression: oldObject == null || object.?data != oldObject.?data || has(object.binaryData)
  validations:
    # YAML can spell the key in another way only with an escape or a tag. The kubelet mounts
    # binaryData as files too.
    - reason: Forbidden
      expression: >-
        (!has(object.binaryData) &&
          !object.?data.orValue({}).exists(key, object.data[key].matches(r'bearerTokenFile|[\\!\x00]'))) ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      message: a scheduler config that may name a token file needs the right to create pods in this namespace
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "token") | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-token
  validationActions: [Deny]
