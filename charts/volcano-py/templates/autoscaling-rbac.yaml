{{- $plugins := include "volcano-py.schedulerConfig" . | include "volcano-py.plugins" | fromYaml }}
{{- if hasKey $plugins "autoscaling" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "autoscaling") | nindent 2 }}
rules:
  - apiGroups: [autoscaling.x-k8s.io]
    resources: [provisioningrequests]
    verbs: [list, create, delete]
  - apiGroups: [""]
    resources: [podtemplates]
    verbs: [list, create, delete]
---
{{ include "volcano-py.binding" (list . "scheduler" "autoscaling" "") }}
---
{{- include "volcano-py.limit" (list . "scheduler" "autoscaling") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [autoscaling.x-k8s.io]
        apiVersions: ["*"]
        resources: [provisioningrequests]
        operations: [CREATE, DELETE]
      - {apiGroups: [""], apiVersions: [v1], resources: [podtemplates], operations: [CREATE, DELETE]}
  validations:
    - message: volcano-py may delete no provisioning request or pod template but its own
      expression: >-
        [dyn(oldObject), dyn(object)].all(each,
          each == null || 'scheduling.volcano.sh/requested-by' in each.metadata.?labels.orValue({}))
{{- end }}
