{{- include "volcano-py.translateValues" . -}}
{{- include "volcano-py.loadCertificate" . -}}
apiVersion: v1
kind: Secret
type: kubernetes.io/tls
metadata:
  {{- include "volcano-py.metadata" (list . "webhook") | nindent 2 }}
data:
  {{- toYaml .Values.tls | nindent 2 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "volcano-py.metadata" (list . "webhook") | nindent 2 }}
spec:
  {{- include "volcano-py.ipFamilies" . }}
  selector:
    {{- include "volcano-py.selector" (list . "controllers") | nindent 4 }}
  ports:
    - {name: webhook, port: {{ .Values.webhook.port }}, targetPort: webhook}
{{- if dig "enabled" true .Values.webhook }}
---
{{- /*
An update is judged only if it changes the spec, so status, labels and finalizers never wait for
the webhook. Nor does the deletion of work.
*/}}
{{- $kinds := list
  (dict "plural" "jobs" "group" "batch.volcano.sh" "version" "v1alpha1" "work" true)
  (dict "plural" "cronjobs" "group" "batch.volcano.sh" "version" "v1alpha1" "work" true)
  (dict "plural" "jobflows" "group" "flow.volcano.sh" "version" "v1alpha1" "work" true)
  (dict "plural" "jobtemplates" "group" "flow.volcano.sh" "version" "v1alpha1" "work" true)
  (dict "plural" "podgroups" "group" "scheduling.volcano.sh" "version" "v1beta1" "work" true)
  (dict "plural" "queues" "group" "scheduling.volcano.sh" "version" "v1beta1")
  (dict "plural" "namespacequeues" "group" "scheduling.volcano.sh" "version" "v1beta1")
  (dict "plural" "hypernodes" "group" "topology.volcano.sh" "version" "v1alpha1" "work" true)
}}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "webhook") | nindent 2 }}
webhooks:
  {{- range $kinds }}
  - name: {{ .plural }}.{{ .group }}
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: {{ $.Values.webhook.failurePolicy }}
    {{- with $.Values.webhook.namespaceExpressions }}
    namespaceSelector: {matchExpressions: {{ toJson . }}}
    {{- end }}
    clientConfig:
      caBundle: {{ get $.Values.tls "ca.crt" }}
      service:
        namespace: {{ $.Release.Namespace | quote }}
        name: {{ $.Release.Name }}-webhook
        port: {{ $.Values.webhook.port }}
        path: /{{ .plural }}
    rules:
      - apiGroups: [{{ .group }}]
        apiVersions: [{{ .version }}]
        resources: [{{ .plural }}]
        operations: [CREATE, UPDATE{{ if not .work }}, DELETE{{ end }}]
    matchConditions:
      - name: new-spec
        expression: request.operation != "UPDATE" || object.?spec != oldObject.?spec
      {{- if .work }}
      # They apply the same rules themselves.
      - name: not-from-volcano-py
        expression: >-
          !(request.userInfo.username in [
          "system:serviceaccount:{{ $.Release.Namespace }}:{{ $.Release.Name }}-scheduler",
          "system:serviceaccount:{{ $.Release.Namespace }}:{{ $.Release.Name }}-controllers"])
      {{- else if eq .plural "queues" }}
      # The controllers create these two as they start, before the Service leads to their webhook.
      - name: not-a-standard-queue
        expression: >-
          !(request.operation == "CREATE" && object.metadata.name in ["root", "default"] &&
          request.userInfo.username ==
          "system:serviceaccount:{{ $.Release.Namespace }}:{{ $.Release.Name }}-controllers")
      {{- end }}
  {{- end }}
{{- end }}
