{{- include "volcano-py.translateValues" . -}}
{{- if ne .Values.sharding.mode "none" }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "sharding") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [nodes, pods]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceslices]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    resourceNames: [root]
    verbs: [get]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
  - apiGroups: [shard.volcano.sh]
    resources: [nodeshards]
    verbs: [list, create, patch, delete]
---
{{ include "volcano-py.binding" (list . "sharding" "sharding" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "volcano-py.metadata" (list . "sharding") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list, create, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano-py-sharding]
    verbs: [get, patch]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ .Release.Name }}-sharding-configmap]
    verbs: [get]
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
{{ include "volcano-py.binding" (list . "sharding" "sharding" .Release.Namespace) }}
{{- range $component := ternary (list "scheduler" "agent") (list "scheduler") .Values.agent.enabled }}
{{- $name := printf "%s-shard" $component }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list $ $name) | nindent 2 }}
rules:
  - apiGroups: [shard.volcano.sh]
    resources: [nodeshards]
    verbs: [list, watch]
  - apiGroups: [shard.volcano.sh]
    resources: [nodeshards/status]
    verbs: [patch]
---
{{ include "volcano-py.binding" (list $ $component $name "") }}
---
{{- /* A replica takes the first Lease that is free, so their names are not known here. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "volcano-py.metadata" (list $ $name) | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, patch]
---
{{ include "volcano-py.binding" (list $ $component $name $.Release.Namespace) }}
{{- end }}
{{- /* Those rights cover every Lease of the namespace, which may be kube-system. */}}
{{- $leases := dict "sharding" "sharding|shard-.+" "scheduler" (printf "batch|shard-%s([.][0-9]+)?" (include "volcano-py.shardName" (list . "scheduler"))) }}
{{- if .Values.agent.enabled }}
  {{- $_ := set $leases "agent" (printf "agent|shard-%s([.][0-9]+)?" (include "volcano-py.shardName" (list . "agent"))) }}
{{- end }}
{{- range $component, $names := $leases }}
---
{{- include "volcano-py.limit" (list $ $component (printf "%s-leases" $component)) }}
  matchConstraints:
    resourceRules:
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        resources: [leases]
        operations: [CREATE, UPDATE, DELETE]
  validations:
    - message: volcano-py may change no Lease but its own
      expression: request.name.matches('^volcano-py-({{ $names }})$')
{{- end }}
{{- end }}
