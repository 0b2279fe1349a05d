{{- include "volcano-py.translateValues" . -}}
{{- if .Values.dashboard.enabled }}
{{- $args := list
  "--login"
  (printf "--token-header=%s" .Values.dashboard.tokenHeader)
  "--scheduler-conf=/etc/volcano-py/config/volcano-scheduler.conf"
}}
{{- $service := printf "%s-dashboard" .Release.Name }}
{{- range concat (list (printf "%s.%s.svc" $service .Release.Namespace)) .Values.dashboard.hosts }}
  {{- $args = append $args (printf "--host=%s" .) }}
{{- end }}
{{- with .Values.scheduler.extraNames }}
  {{- range concat (list "volcano-py" "volcano") . | uniq }}
    {{- $args = append $args (printf "--scheduler-name=%s" .) }}
  {{- end }}
{{- end }}
{{- if not .Values.custom.namespace_queue_enable }}
  {{- $args = append $args "--feature-gates=NamespaceQueue=false" }}
{{- end }}
{{- include "volcano-py.workload" (dict
  "root" .
  "name" "dashboard"
  "website" true
  "allActive" true
  "metricsPort" 8090
  "args" $args
  "volumes" (dict "config" (dict "configMap" (dict "name" (printf "%s-scheduler-configmap" .Release.Name))))
) }}
{{- end }}
