apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "scheduler") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes, resourcequotas]
    verbs: [list, watch]
  # A node is read afresh before a pod is force-deleted from it.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [""]
    resources: [pods/binding, events]
    verbs: [create]
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims, persistentvolumes]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
    verbs: [list, watch]
  - apiGroups: [apps]
    resources: [daemonsets, replicasets, statefulsets]
    verbs: [list, watch]
  - apiGroups: [batch]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [deviceclasses, devicetaintrules, resourceslices]
    verbs: [list, watch]
  # Claims are made and deleted only for extended resources that DRA devices serve.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims]
    verbs: [get, list, watch, create, patch, update, delete]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/status]
    verbs: [get, patch, update]
  # From Kubernetes 1.36, changing a claim's allocation or reservedFor needs this as well.
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaims/binding]
    verbs: [patch, update]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, namespacequeues]
    verbs: [list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status, namespacequeues/status]
    verbs: [patch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups]
    verbs: [list, watch, patch]
  - apiGroups: [scheduling.k8s.io, scheduling.x-k8s.io]
    resources: [podgroups/status]
    verbs: [patch]
  # For their attempts.
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs/status]
    verbs: [patch]
  - apiGroups: [accounting.volcano-py.io]
    resources: [usagerecords]
    verbs: [get, list, create, patch, delete]
  - apiGroups: [accounting.volcano-py.io]
    resources: [runtimehistories]
    verbs: [get, create, patch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch]
---
{{ include "volcano-py.binding" (list . "scheduler" "scheduler" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "volcano-py.metadata" (list . "scheduler") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano-py-batch]
    verbs: [get, patch]
---
{{ include "volcano-py.binding" (list . "scheduler" "scheduler" .Release.Namespace) }}
{{- $plugins := include "volcano-py.schedulerConfig" . | include "volcano-py.plugins" | fromYaml }}
{{- $fairshare := ($plugins.fairshare).arguments | default dict }}
{{- if has (get $fairshare "fairshare.persistState" | toString | lower) (list "true" "t" "1" "yes" "on") }}
{{- $namespace := get $fairshare "fairshare.stateNamespace" | default "volcano-system" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  namespace: {{ quote $namespace }}
  {{- include "volcano-py.clusterMetadata" (list . "fairshare") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ get $fairshare "fairshare.stateConfigMap" | default "fairshare-usage-state" | quote }}]
    verbs: [get, patch]
---
{{ include "volcano-py.binding" (list . "scheduler" "fairshare" $namespace) }}
{{- end }}
