{{- $plugins := include "volcano-py.schedulerConfig" . | include "volcano-py.plugins" | fromYaml }}
{{- if hasKey $plugins "fence" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "fence") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [patch]
---
{{ include "volcano-py.binding" (list . "scheduler" "fence" "") }}
---
{{- include "volcano-py.limit" (list . "scheduler" "fence") }}
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  variables:
    - name: both
      expression: "[dyn(oldObject), dyn(object)]"
    - name: otherTaints
      expression: >-
        variables.both.map(node, node.spec.?taints.orValue([])
          .filter(t, t.key != 'scheduling.volcano.sh/held' || t.effect != 'NoSchedule'))
  validations:
    - message: volcano-py may change nothing on a node but its own taint
      expression: >-
        variables.otherTaints[0] == variables.otherTaints[1] && variables.both.all(a, variables.both.all(b,
          a.spec.all(f, f == 'taints' || (f in b.spec && a.spec[f] == b.spec[f])) &&
          a.metadata.all(f, f == 'managedFields' || (f in b.metadata && a.metadata[f] == b.metadata[f]))))
{{- end }}
{{- if hasKey $plugins "gang-budget" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "gang-budget") | nindent 2 }}
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, patch, delete]
---
{{ include "volcano-py.binding" (list . "scheduler" "gang-budget" "") }}
---
{{- include "volcano-py.limit" (list . "scheduler" "gang-budget") }}
  matchConstraints:
    resourceRules:
      - apiGroups: [policy]
        apiVersions: [v1]
        resources: [poddisruptionbudgets]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - message: volcano-py may change no disruption budget but its own
      expression: >-
        [dyn(oldObject), dyn(object)].all(budget,
          budget == null || 'scheduling.volcano.sh/budget-of' in budget.metadata.?labels.orValue({}))
{{- end }}
