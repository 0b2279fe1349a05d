{{- /*
The controllers carry out a Command with their own rights, and a stored object does not say who
wrote it. So the API server checks the author on each write. Unlike a webhook, it is never down.
*/ -}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "commands") | nindent 2 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - apiGroups: [bus.volcano.sh]
        apiVersions: ["*"]
        resources: [commands]
        operations: [CREATE, UPDATE]
  matchConditions:
    # A Command that is being deleted is never carried out, and its finalizers must be removable.
    - name: not-being-deleted
      expression: oldObject == null || !has(oldObject.metadata.deletionTimestamp)
  variables:
    - name: kind
      expression: object.?target.?kind.orValue('')
    - name: name
      expression: object.?target.?name.orValue('')
    - name: resource
      expression: "{'Job': 'jobs', 'Queue': 'queues', 'NamespaceQueue': 'namespacequeues'}[?variables.kind].orValue('')"
    # An expression may cost as much as two questions to the authorizer, and there are four.
    {{- range $verb := list "patch" "update" }}
    - name: may_{{ $verb }}
      expression: >-
        ['', 'status'].exists(part,
          authorizer.group(variables.kind == 'Job' ? 'batch.volcano.sh' : 'scheduling.volcano.sh')
            .resource(variables.resource).subresource(part)
            .namespace(variables.kind == 'Queue' ? '' : request.namespace)
            .name(variables.name).check('{{ $verb }}').allowed())
    {{- end }}
  validations:
    - reason: Forbidden
      expression: variables.resource == '' || variables.may_patch || variables.may_update
      message: a Command needs the right to patch or update its target
      messageExpression: >-
        'a Command needs the right to patch or update its target, and ' + request.userInfo.username +
        ' may not change the ' + string(variables.kind) + ' ' + string(variables.name)
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "commands") | nindent 2 }}
    bus.volcano.sh/checks-authors: "true"
spec:
  policyName: {{ .Release.Name }}-commands
  validationActions: [Deny]
