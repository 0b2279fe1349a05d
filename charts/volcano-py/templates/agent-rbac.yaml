{{- include "volcano-py.translateValues" . -}}
{{- if .Values.agent.enabled }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "agent") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch]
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
---
{{ include "volcano-py.binding" (list . "agent" "agent" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "volcano-py.metadata" (list . "agent") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano-py-agent]
    verbs: [get, patch]
---
{{ include "volcano-py.binding" (list . "agent" "agent" .Release.Namespace) }}
{{- end }}
