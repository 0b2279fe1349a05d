{{- include "volcano-py.translateValues" . -}}
{{- if .Values.agent.enabled }}
{{- with (fromYaml .Values.agent.config).Error }}
  {{- fail (printf "agent.config is not a YAML mapping: %s" .) }}
{{- end }}
{{- $args := list "--roles=agent" "--scheduler-conf=/etc/volcano-py/config/agent-scheduler.conf" }}
{{- range .Values.agent.namespaces }}
  {{- $args = append $args (printf "--agent-namespace=%s" .) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "volcano-py.metadata" (list . "agent-scheduler-configmap") | nindent 2 }}
data:
  agent-scheduler.conf: |
    {{- .Values.agent.config | default (.Files.Get "agent.conf") | trim | nindent 4 }}
---
{{- include "volcano-py.workload" (dict
  "root" .
  "name" "agent"
  "allActive" (ne .Values.sharding.mode "none")
  "args" $args
  "volumes" (dict "config" (dict "configMap" (dict "name" (printf "%s-agent-scheduler-configmap" .Release.Name))))
) }}
{{- end }}
