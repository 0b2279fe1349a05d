{{- define "volcano-py.labels" -}}
{{- include "volcano-py.translateValues" . }}
{{- range $key, $value := .Values.labels }}
  {{- if not (regexMatch "^app.kubernetes.io/(name|instance|version|managed-by|component)$" $key) }}
    {{- printf "%q: %q\n" $key (toString $value) }}
  {{- end }}
{{- end -}}
app.kubernetes.io/name: volcano-py
app.kubernetes.io/instance: {{ .Release.Name | quote }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Takes (list $ COMPONENT). */}}
{{- define "volcano-py.selector" -}}
app.kubernetes.io/name: volcano-py
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end }}

{{/* The metadata of RELEASE-NAME, without a namespace. Takes (list $ NAME). */}}
{{- define "volcano-py.clusterMetadata" -}}
name: {{ (first .).Release.Name }}-{{ last . }}
labels:
  {{- include "volcano-py.labels" (first .) | nindent 2 }}
{{- end }}

{{- define "volcano-py.metadata" -}}
namespace: {{ (first .).Release.Namespace | quote }}
{{ include "volcano-py.clusterMetadata" . }}
{{- end }}

{{- define "volcano-py.image" -}}
{{- $image := .Values.image }}
{{- if base $image.repository | contains ":" }}
  {{- fail (printf "image.repository %q has a tag or a digest; put that in image.tag, as TAG or TAG@DIGEST" $image.repository) }}
{{- end }}
{{- $tag := $image.tag | default .Chart.AppVersion }}
{{- /* A values file gives numbers as floats, which would print as 2.0261225e+07. */}}
{{- printf "%s:%v" $image.repository (kindIs "float64" $tag | ternary (int64 $tag) $tag) }}
{{- end }}

{{/* A scheduler's name in the sharding config. Takes (list $ COMPONENT). */}}
{{- define "volcano-py.shardName" -}}
{{- (get (first .).Values (last .)).shardName | default (eq (last .) "agent" | ternary "agent-scheduler" "volcano-py") }}
{{- end }}

{{/* The configs that the values give as text, by file name, as JSON. */}}
{{- define "volcano-py.ownConfigs" -}}
{{- $values := .Values }}
{{- $files := dict }}
{{- range $name, $text := dict
  "volcano-scheduler.conf" (and $values.scheduler.config (include "volcano-py.schedulerConfig" .))
  "agent-scheduler.conf" (and $values.agent.enabled $values.agent.config)
  "sharding.yaml" (and (ne $values.sharding.mode "none") $values.sharding.config)
  "volcano-controller.conf" $values.controllers.config
}}
  {{- with $text }}{{ $_ := set $files $name . }}{{ end }}
{{- end }}
{{- toJson $files }}
{{- end }}

{{/* Changes when those configs, or the image that reads them, do. */}}
{{- define "volcano-py.configsChecksum" -}}
{{- $values := .Values }}
{{- $texts := list $values.scheduler.config $values.controllers.config $values.agent.config $values.sharding.config }}
{{- list $texts $values.agent.enabled $values.sharding.mode (include "volcano-py.image" .) | toJson | sha256sum }}
{{- end }}

{{/* The fields of a Service's spec that choose between IPv4 and IPv6. */}}
{{- define "volcano-py.ipFamilies" -}}
{{- range $field, $value := .Values.service }}
{{- with $value }}
{{- printf "%s: %s" $field (toJson .) | nindent 2 }}
{{- end }}
{{- end }}
{{- end }}

{{/* Sets .Values.tls, once, from the Secret of an earlier revision if there is one. */}}
{{- define "volcano-py.loadCertificate" -}}
{{- if not .Values.tls }}
  {{- $name := printf "%s-webhook" .Release.Name }}
  {{- $data := (lookup "v1" "Secret" .Release.Namespace $name).data | default dict }}
  {{- if not (and (get $data "ca.crt") (get $data "tls.crt") (get $data "tls.key")) }}
    {{- $host := printf "%s.%s.svc" $name .Release.Namespace }}
    {{- $authority := genCA "volcano-py" 3650 }}
    {{- $server := genSignedCert "volcano-py-webhook" nil (list $host) 3650 $authority }}
    {{- $data = dict "ca.crt" (b64enc $authority.Cert) "tls.crt" (b64enc $server.Cert) "tls.key" (b64enc $server.Key) }}
  {{- end }}
  {{- $_ := set .Values "tls" $data }}
{{- end }}
{{- end }}

{{/*
The head of an admission policy that narrows a right of a component's further than RBAC can.
The caller adds the rest of its spec. Takes (list $ COMPONENT NAME).
*/}}
{{- define "volcano-py.limit" }}
{{- $release := (first .).Release }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  {{- include "volcano-py.clusterMetadata" . | nindent 2 }}
spec:
  policyName: {{ $release.Name }}-{{ last . }}
  validationActions: [Deny]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  {{- include "volcano-py.clusterMetadata" . | nindent 2 }}
spec:
  matchConditions:
    - name: the-{{ index . 1 }}
      expression: request.userInfo.username == 'system:serviceaccount:{{ $release.Namespace }}:{{ $release.Name }}-{{ index . 1 }}'
{{- end }}
