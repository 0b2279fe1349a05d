{{- include "volcano-py.translateValues" . -}}
{{- include "volcano-py.loadCertificate" . -}}
{{- with (fromYaml .Values.controllers.config).Error }}
  {{- fail (printf "controllers.config is not a YAML mapping: %s" .) }}
{{- end }}
{{- $metricsPort := and .Values.webhook.hostNetwork (int .Values.webhook.hostMetricsPort | default 8080) }}
{{- if and $metricsPort (eq $metricsPort (int .Values.webhook.port)) }}
  {{- fail "webhook.hostMetricsPort and webhook.port must differ" }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "volcano-py.metadata" (list . "controller-configmap") | nindent 2 }}
data:
  volcano-controller.conf: {{ quote .Values.controllers.config }}
---
{{- /* The sleep lets the Service stop sending admission requests before the webhook closes. */}}
{{- include "volcano-py.workload" (dict
  "root" .
  "name" "controllers"
  "args" (list
    "--roles=controllers,webhook"
    (printf "--controller-configmap=%s/%s-controller-configmap" .Release.Namespace .Release.Name)
    (printf "--webhook-address=:%d" (int .Values.webhook.port))
    "--webhook-cert-dir=/etc/volcano-py/tls")
  "hostNetwork" .Values.webhook.hostNetwork
  "metricsPort" $metricsPort
  "ports" (dict "webhook" .Values.webhook.port)
  "annotations" (dict "checksum/certificate" (get .Values.tls "tls.crt" | sha256sum))
  "lifecycle" (dict "preStop" (dict "sleep" (dict "seconds" 5)))
  "volumes" (dict "tls" (dict "secret" (dict "secretName" (printf "%s-webhook" .Release.Name))))
) }}
