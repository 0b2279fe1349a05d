{{- include "volcano-py.translateValues" . -}}
{{- $configMap := printf "%s-scheduler-configmap" .Release.Name -}}
apiVersion: v1
kind: ConfigMap
metadata:
  annotations:
    checksum/configs: {{ include "volcano-py.configsChecksum" . }}
    {{- with .Values.notes }}
    volcano.sh/notes-on-values: {{ join "\n" . | quote }}
    {{- end }}
  {{- include "volcano-py.metadata" (list . "scheduler-configmap") | nindent 2 }}
data:
  volcano-scheduler.conf: |
    {{- include "volcano-py.schedulerConfig" . | trim | nindent 4 }}
---
{{- include "volcano-py.workload" (dict
  "root" .
  "name" "scheduler"
  "allActive" .Values.scheduler.allActive
  "args" (list
    "--roles=batch"
    (printf "--usage-retention=%s" (.Values.scheduler.usageRetention | default "400d"))
    "--scheduler-conf=/etc/volcano-py/config/volcano-scheduler.conf")
  "volumes" (dict "config" (dict "configMap" (dict "name" $configMap)))
) }}
