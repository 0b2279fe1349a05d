{{- /*
HyperNode discovery sends a Secret that this ConfigMap names to an address that it names. So the
author must be able to read Secrets already: directly, or by running a pod as the controllers.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "discovery") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    namespaceSelector:
      matchLabels: {kubernetes.io/metadata.name: {{ quote .Release.Namespace }}}
    resourceRules:
      - apiGroups: [""]
        apiVersions: [v1]
        resources: [configmaps]
        resourceNames: [{{ .Release.Name }}-controller-configmap]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: new-data
      expression: oldObject == null || object.?data != oldObject.?data
    # YAML can spell the key secretRef in another way only with an escape or a tag.
    - name: may-name-a-secret
      expression: object.?data.orValue({}).exists(key, object.data[key].matches(r'(?i)secret|[\\!]'))
  validations:
    - reason: Forbidden
      expression: >-
        authorizer.group('').resource('secrets').check('get').allowed() ||
        authorizer.group('').resource('pods').namespace(request.namespace).check('create').allowed()
      message: >-
        a discovery config that may name a Secret needs the right to get Secrets in all namespaces,
        or to create pods in this one
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "discovery") | nindent 2 }}
spec:
  policyName: {{ .Release.Name }}-discovery
  validationActions: [Deny]
