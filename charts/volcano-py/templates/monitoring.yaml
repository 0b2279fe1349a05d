{{- include "volcano-py.translateValues" . -}}
{{- $monitoring := .Values.monitoring }}
{{- $labels := merge (include "volcano-py.labels" . | fromYaml) $monitoring.labels }}
{{- $metadata := dict "name" .Release.Name "namespace" .Release.Namespace "labels" $labels }}
{{- if $monitoring.serviceMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: volcano-py
      app.kubernetes.io/instance: {{ .Release.Name | quote }}
  endpoints:
    - port: metrics
{{- end }}
{{- if $monitoring.alerts }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- toYaml $metadata | nindent 2 }}
spec:
  {{- .Files.Get "monitoring/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if $monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-dashboard
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- merge (dict) $labels (dict "grafana_dashboard" "1") | toYaml | nindent 4 }}
data:
  volcano-py.json: |
    {{- .Files.Get "monitoring/dashboard.json" | nindent 4 }}
{{- end }}
