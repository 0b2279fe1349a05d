{{- include "volcano-py.translateValues" . -}}
{{- /* Kubernetes folds view into edit, and edit into admin. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "view") | nindent 2 }}
    {{- merge (dict "rbac.authorization.k8s.io/aggregate-to-view" "true") ((.Values.userRoles).labels | default dict) | toYaml | nindent 4 }}
rules:
  {{- range $path, $_ := .Files.Glob "definitions/*.yaml" }}
  {{- $spec := ($.Files.Get $path | fromYaml).spec }}
  - apiGroups: [{{ $spec.group }}]
    resources: [{{ $spec.names.plural }}]
    verbs: [get, list, watch]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "edit") | nindent 2 }}
    {{- merge (dict "rbac.authorization.k8s.io/aggregate-to-edit" "true") ((.Values.userRoles).labels | default dict) | toYaml | nindent 4 }}
rules:
  - apiGroups: [batch.volcano.sh]
    resources: [jobs, cronjobs]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [flow.volcano.sh]
    resources: [jobflows, jobtemplates]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [create, update, patch, delete, deletecollection]
  - apiGroups: [bus.volcano.sh]
    resources: [commands]
    verbs: [create, delete]
---
{{- /* Shows the line, and no pod or Job: those hold commands and environments. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "viewer") | nindent 2 }}
rules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues, namespacequeues, podgroups]
    verbs: [get, list, watch]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch]
{{- with (.Values.userRoles).viewerGroups }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  {{- include "volcano-py.clusterMetadata" (list $ "viewer") | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ $.Release.Name }}-viewer
subjects:
  {{- range . }}
  - {apiGroup: rbac.authorization.k8s.io, kind: Group, name: {{ quote . }}}
  {{- end }}
{{- end }}
{{- if .Values.custom.namespace_queue_enable }}
---
{{- /* Not aggregated: an administrator grants it with a RoleBinding in the tenant's namespace. */}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "tenant") | nindent 2 }}
rules:
  - apiGroups: [scheduling.volcano.sh]
    resources: [namespacequeues]
    verbs: [get, list, watch, create, update, patch, delete]
{{- end }}
