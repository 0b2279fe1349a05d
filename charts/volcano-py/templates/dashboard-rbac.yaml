{{- if .Values.dashboard.enabled }}
{{- /* It only reads. What a user changes through it is sent with that user's own token. */ -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "dashboard") | nindent 2 }}
rules:
  {{- /* All that the scheduler watches, whatever that comes to be. */}}
  {{- $scheduler := include (print .Template.BasePath "/scheduler-rbac.yaml") . | splitList "\n---" | first | fromYaml }}
  {{- range $scheduler.rules }}
  {{- if has "watch" .verbs }}
  - apiGroups: {{ toJson .apiGroups }}
    resources: {{ toJson .resources }}
    verbs: [list, watch]
  {{- end }}
  {{- end }}
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [list, watch]
  - apiGroups: [resource.k8s.io]
    resources: [resourceclaimtemplates]
    verbs: [list, watch]
  - apiGroups: [accounting.volcano-py.io]
    resources: [usagerecords]
    verbs: [list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [list]
  - apiGroups: [authentication.k8s.io]
    resources: [tokenreviews]
    verbs: [create]
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
---
{{ include "volcano-py.binding" (list . "dashboard" "dashboard" "") }}
{{- end }}
