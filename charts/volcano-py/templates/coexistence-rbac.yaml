{{- $plugins := include "volcano-py.schedulerConfig" . | include "volcano-py.plugins" | fromYaml }}
{{- /* Both write to nodes. A second policy would forbid what the first allows, so they share one. */}}
{{- if or (hasKey $plugins "fence") (hasKey $plugins "probation") }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- if not (hasKey $plugins "fence") }}
  {{- /* Tells the next upgrade that there are no fences to clean up. */}}
  annotations: {volcano-py.io/only-for: probation}
  {{- end }}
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
          .filter(t, t.effect != 'NoSchedule' || !(t.key in [
            'scheduling.volcano.sh/held', 'status-taint.cluster-autoscaler.kubernetes.io/volcano-held'])))
    - name: annotations
      expression: "variables.both.map(node, node.metadata.?annotations.orValue({}))"
  validations:
    - message: volcano-py may change nothing on a node but its own taint and annotation
      expression: >-
        variables.otherTaints[0] == variables.otherTaints[1] && variables.both.all(a, variables.both.all(b,
          a.spec.all(f, f == 'taints' || (f in b.spec && a.spec[f] == b.spec[f])) &&
          a.metadata.all(f, f in ['managedFields', 'annotations'] || (f in b.metadata && a.metadata[f] == b.metadata[f])))) &&
        variables.annotations.all(a, variables.annotations.all(b,
          a.all(key, key == 'volcano.sh/repaired-at' || (key in b && a[key] == b[key]))))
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
