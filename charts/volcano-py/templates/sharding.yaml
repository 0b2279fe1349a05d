{{- include "volcano-py.translateValues" . -}}
{{- if and .Values.scheduler.allActive (ne .Values.sharding.mode "hard") }}
  {{- fail "scheduler.allActive needs sharding.mode=hard" }}
{{- end }}
{{- if ne .Values.sharding.mode "none" }}
{{- if or .Values.scheduler.nodes .Values.agent.nodes }}
  {{- fail "use either sharding.mode, or scheduler.nodes and agent.nodes" }}
{{- end }}
{{- $batch := include "volcano-py.shardName" (list . "scheduler") }}
{{- $agent := include "volcano-py.shardName" (list . "agent") }}
{{- if not (or .Values.sharding.config (and (has $batch (list "volcano-py" "volcano")) (eq $agent "agent-scheduler"))) }}
  {{- fail (printf "the shard names %s and %s need a sharding.config with an entry for each" $batch $agent) }}
{{- end }}
{{- with (fromYaml .Values.sharding.config).Error }}
  {{- fail (printf "sharding.config is not a YAML mapping: %s" .) }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "volcano-py.metadata" (list . "sharding-configmap") | nindent 2 }}
data:
  sharding.yaml: {{ quote .Values.sharding.config }}
---
{{- include "volcano-py.workload" (dict
  "root" .
  "name" "sharding"
  "args" (list
    "--roles=sharding"
    (printf "--sharding-configmap=%s/%s-sharding-configmap" .Release.Namespace .Release.Name))
) }}
{{- end }}
