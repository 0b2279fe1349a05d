{{- /*
Before an upgrade changes anything, the new image checks the configs that the values give as text.
A running pod would pass over a wrong one, but the next pod to start would exit.
*/}}
{{- include "volcano-py.translateValues" . }}
{{- $files := include "volcano-py.ownConfigs" . | fromJson }}
{{- $live := lookup "v1" "ConfigMap" .Release.Namespace (printf "%s-scheduler-configmap" .Release.Name) }}
{{- $checked := dig "metadata" "annotations" "checksum/configs" "" $live }}
{{- if and $files (dig "configCheck" true .Values.AsMap) (ne $checked (include "volcano-py.configsChecksum" .)) }}
{{- $id := list . "config-check" }}
{{- $scheduler := list . "scheduler" }}
{{- $pod := include "volcano-py.podValues" $scheduler | fromJson }}
{{- $hook := dict
  "helm.sh/hook" "pre-upgrade"
  "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded"
}}
---
apiVersion: v1
kind: ConfigMap
metadata:
  annotations: {{ toJson $hook }}
  {{- include "volcano-py.metadata" $id | nindent 2 }}
data: {{ toJson $files }}
---
apiVersion: batch/v1
kind: Job
metadata:
  annotations: {{ merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-failed") $hook | toJson }}
  {{- include "volcano-py.metadata" $id | nindent 2 }}
spec:
  backoffLimit: 0
  template:
    metadata:
      labels: {{ toJson $pod.podLabels }}
      annotations: {{ toJson $pod.podAnnotations }}
    spec:
      restartPolicy: Never
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- include "volcano-py.podSettings" $scheduler | nindent 6 }}
      containers:
        - name: check
          image: {{ include "volcano-py.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          command: [volcano-py, config, check]
          args:
            {{- range $name, $_ := $files }}
            - /etc/volcano-py/config/{{ $name }}
            {{- end }}
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml .Values.scheduler.resources | nindent 12 }}
          {{- include "volcano-py.containerSettings" $scheduler | nindent 10 }}
          {{- /* The scheduler's own volumes may hold plugins that the config lists. */}}
          volumeMounts: {{ append ($pod.volumeMounts | default list) (dict "name" "config" "mountPath" "/etc/volcano-py/config") | toJson }}
      volumes: {{ append ($pod.volumes | default list) (dict "name" "config" "configMap" (dict "name" (printf "%s-config-check" .Release.Name))) | toJson }}
{{- end }}
