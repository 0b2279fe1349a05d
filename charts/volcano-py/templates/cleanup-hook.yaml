{{- /*
Taints and budgets are removed once the scheduler has lost the right to write them: after an
uninstall, and after an upgrade that turns their plugin off.
*/}}
{{- $plugins := include "volcano-py.schedulerConfig" . | include "volcano-py.plugins" | fromYaml }}
{{- $rules := dict
  "fence" (dict "apiGroups" (list "") "resources" (list "nodes") "verbs" (list "get" "list" "patch"))
  "gang-budget" (dict "apiGroups" (list "policy") "resources" (list "poddisruptionbudgets") "verbs" (list "list" "delete"))
}}
{{- range $plugin, $rule := $rules }}
{{- $on := hasKey $plugins $plugin }}
{{- $role := lookup "rbac.authorization.k8s.io/v1" "ClusterRole" "" (printf "%s-%s" $.Release.Name $plugin) }}
{{- $wasOn := and $role (not (dig "metadata" "annotations" "volcano-py.io/only-for" "" $role)) }}
{{- if or $on $wasOn }}
{{- $name := printf "%s-cleanup" $plugin }}
{{- $id := list $ $name }}
{{- $scheduler := list $ "scheduler" }}
{{- $pod := include "volcano-py.podValues" $scheduler | fromJson }}
{{- $hook := dict
  "helm.sh/hook" (ternary "post-delete" "post-upgrade" $on)
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
}}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  annotations: {{ toJson $hook }}
  {{- include "volcano-py.metadata" $id | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  annotations: {{ toJson $hook }}
  {{- include "volcano-py.clusterMetadata" $id | nindent 2 }}
rules: [{{ toJson $rule }}]
---
{{- $binding := include "volcano-py.binding" (list $ $name $name "") | fromYaml }}
{{ merge $binding (dict "metadata" (dict "annotations" $hook)) | toYaml }}
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations: {{ merge (dict "helm.sh/hook-weight" "1") $hook | toJson }}
  {{- include "volcano-py.metadata" $id | nindent 2 }}
spec:
  template:
    metadata:
      labels: {{ toJson $pod.podLabels }}
      annotations: {{ toJson $pod.podAnnotations }}
    spec:
      serviceAccountName: {{ $.Release.Name }}-{{ $name }}
      restartPolicy: Never
      enableServiceLinks: false
      {{- include "volcano-py.podSettings" $scheduler | nindent 6 }}
      containers:
        - name: cleanup
          image: {{ include "volcano-py.image" $ | quote }}
          imagePullPolicy: {{ $.Values.image.pullPolicy }}
          command: [volcano-py, cleanup, {{ $plugin }}]
          resources:
            {{- toYaml $.Values.scheduler.resources | nindent 12 }}
          {{- include "volcano-py.containerSettings" $scheduler | nindent 10 }}
{{- end }}
{{- end }}
