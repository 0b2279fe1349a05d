{{/*
A component's pod settings, as JSON: the top-level values, with the component's own over them.
Maps are merged by key, env and volumes by name, and mounts by path. Tolerations and envFrom add up.
The rest is replaced whole. Takes (list $ COMPONENT).
*/}}
{{- define "volcano-py.podValues" -}}
{{- $values := (first .).Values }}
{{- $pod := dict
  "podLabels" (dict)
  "podAnnotations" (dict)
  "nodeSelector" (dict "kubernetes.io/os" "linux")
  "podSecurityContext" (dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault"))
  "securityContext" (dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")))
}}
{{- range $given := list $values (get $values (last .)) }}
  {{- range $field := list "podLabels" "podAnnotations" "nodeSelector" "podSecurityContext" "securityContext" }}
    {{- $_ := mergeOverwrite (get $pod $field) (get $given $field | default dict | deepCopy) }}
  {{- end }}
  {{- range $field := list "tolerations" "envFrom" }}
    {{- $_ := set $pod $field (concat (get $pod $field | default list) (get $given $field | default list)) }}
  {{- end }}
  {{- range $field, $key := dict "env" "name" "volumes" "name" "volumeMounts" "mountPath" }}
    {{- range $item := get $given $field | default list }}
      {{- $others := list }}
      {{- range get $pod $field | default list }}
        {{- if ne (get . $key) (get $item $key) }}{{ $others = append $others . }}{{ end }}
      {{- end }}
      {{- $_ := set $pod $field (append $others $item) }}
    {{- end }}
  {{- end }}
  {{- range $field := list "affinity" "topologySpreadConstraints" "priorityClassName" }}
    {{- with get $given $field }}{{ $_ := set $pod $field . }}{{ end }}
  {{- end }}
{{- end }}
{{- toJson $pod }}
{{- end }}

{{/* The pod fields that Deployments and hook Jobs share. Takes (list $ COMPONENT). */}}
{{- define "volcano-py.podSettings" -}}
{{- $pod := include "volcano-py.podValues" . | fromJson -}}
securityContext: {{ toJson $pod.podSecurityContext }}
{{- with (first .).Values.image.pullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
nodeSelector: {{ toJson $pod.nodeSelector }}
{{- with $pod.affinity }}
affinity: {{ toJson . }}
{{- end }}
{{- /* Or the fences could lock out the only pods that take them down. */}}
{{- $fence := dict "key" "scheduling.volcano.sh/held" "operator" "Exists" "effect" "NoSchedule" }}
{{- $statusFence := set (deepCopy $fence) "key" "status-taint.cluster-autoscaler.kubernetes.io/volcano-held" }}
tolerations: {{ concat ($pod.tolerations | default list) (list $statusFence $fence) | toJson }}
{{- end }}

{{/* The container fields that Deployments and hook Jobs share. Takes (list $ COMPONENT). */}}
{{- define "volcano-py.containerSettings" -}}
{{- $pod := include "volcano-py.podValues" . | fromJson -}}
securityContext: {{ toJson $pod.securityContext }}
{{- with $pod.env }}
env: {{ toJson . }}
{{- end }}
{{- with $pod.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
{{- end }}
