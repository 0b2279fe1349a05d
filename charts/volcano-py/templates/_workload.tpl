{{/*
A Deployment with its account, disruption budget and metrics Service. Takes a dict of
root, name, args, allActive, hostNetwork, metricsPort, ports, annotations, lifecycle and volumes,
the last by name. With website, it runs `volcano-py dashboard`, which serves its pages on that port.
*/}}
{{- define "volcano-py.workload" -}}
{{- $root := .root }}
{{- $values := $root.Values }}
{{- $own := get $values .name }}
{{- $id := list $root .name }}
{{- $port := ternary "http" "metrics" (.website | default false) }}
{{- $pod := include "volcano-py.podValues" $id | fromJson }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "volcano-py.metadata" $id | nindent 2 }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- $metadata := include "volcano-py.metadata" $id | fromYaml }}
  {{- $labels := include "volcano-py.selector" $id | fromYaml }}
  {{- $_ := mergeOverwrite $metadata.labels ($own.labels | default dict) (omit $labels "app.kubernetes.io/component") }}
  {{- toYaml $metadata | nindent 2 }}
spec:
  replicas: {{ $own.replicas }}
  strategy:
    {{- if .hostNetwork }}
    {{- /* An extra pod would need a further node with these ports free, and there may be none. */}}
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
    {{- else }}
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- end }}
  selector:
    matchLabels:
      {{- include "volcano-py.selector" $id | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "volcano-py.selector" $id | fromYaml) $pod.podLabels | toYaml | nindent 8 }}
      {{- with merge (dict) (.annotations | default dict) $pod.podAnnotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $root.Release.Name }}-{{ .name }}
      priorityClassName: {{ $pod.priorityClassName | default (printf "%s-critical" $root.Release.Name) | quote }}
      enableServiceLinks: false
      terminationGracePeriodSeconds: 40
      {{- if .hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- include "volcano-py.podSettings" $id | nindent 6 }}
      topologySpreadConstraints:
        {{- with $pod.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          matchLabelKeys: [pod-template-hash]
          labelSelector:
            matchLabels:
              {{- include "volcano-py.selector" $id | nindent 14 }}
        {{- end }}
      containers:
        - name: {{ .name }}
          image: {{ include "volcano-py.image" $root | quote }}
          imagePullPolicy: {{ $values.image.pullPolicy }}
          command: [volcano-py, {{ if .website }}dashboard{{ else }}run{{ end }}]
          args:
            {{- range .args }}
            - {{ . }}
            {{- end }}
            {{- if not .allActive }}
            - --leader-elect
            {{- end }}
            {{- if has .name (list "scheduler" "agent") }}
            {{- range $own.nodes }}
            - {{ printf "--node-selector=%s" . | quote }}
            {{- end }}
            {{- with $own.extraNames }}
            {{- $usual := eq $.name "agent" | ternary (list "volcano-py-agent" "agent-scheduler") (list "volcano-py" "volcano") }}
            {{- range concat $usual . | uniq }}
            - {{ printf "--scheduler-name=%s" . | quote }}
            {{- end }}
            {{- end }}
            {{- if ne $values.sharding.mode "none" }}
            - --scheduler-sharding-mode={{ $values.sharding.mode }}
            {{- with $own.shardName }}
            - --scheduler-sharding-name={{ . }}
            {{- end }}
            {{- end }}
            {{- end }}
            {{- with .metricsPort }}
            - --listen-address=:{{ . }}
            {{- end }}
            - --log-format={{ $values.logFormat }}
            {{- with $own.logLevel | default $values.logLevel }}
            - --log-level={{ . }}
            {{- end }}
            {{- if $values.custom.namespace_queue_enable }}
            - --feature-gates=NamespaceQueue=true
            {{- end }}
          ports:
            - {name: {{ $port }}, containerPort: {{ .metricsPort | default 8080 }}}
            {{- range $name, $number := .ports }}
            - {name: {{ $name }}, containerPort: {{ $number }}}
            {{- end }}
          startupProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 150
          readinessProbe:
            httpGet: {path: /readyz, port: {{ $port }}}
            periodSeconds: 5
            timeoutSeconds: 5
          livenessProbe:
            httpGet: {path: /healthz, port: {{ $port }}}
            periodSeconds: 10
            timeoutSeconds: 10
          {{- with .lifecycle }}
          lifecycle:
            {{- toYaml . | nindent 12 }}
          {{- end }}
          resources:
            {{- toYaml $own.resources | nindent 12 }}
          {{- include "volcano-py.containerSettings" $id | nindent 10 }}
          volumeMounts:
            {{- range $name, $_ := .volumes }}
            - {name: {{ $name }}, mountPath: /etc/volcano-py/{{ $name }}, readOnly: true}
            {{- end }}
            {{- with $pod.volumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        {{- range $name, $source := .volumes }}
        - name: {{ $name }}
          {{- toYaml $source | nindent 10 }}
        {{- end }}
        {{- with $pod.volumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "volcano-py.metadata" $id | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "volcano-py.selector" $id | nindent 6 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "volcano-py.metadata" $id | nindent 2 }}
    app.kubernetes.io/component: {{ .name }}
spec:
  {{- if not .website }}
  clusterIP: None
  {{- end }}
  {{- include "volcano-py.ipFamilies" $root }}
  selector:
    {{- include "volcano-py.selector" $id | nindent 4 }}
  ports:
    - {name: {{ $port }}, port: {{ .metricsPort | default 8080 }}, targetPort: {{ $port }}}
{{- end }}

{{/* Binds the role RELEASE-NAME to a component. Takes (list $ COMPONENT NAME NAMESPACE). */}}
{{- define "volcano-py.binding" -}}
{{- $release := (first .).Release }}
{{- $kind := ternary "ClusterRole" "Role" (empty (last .)) -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- with last . }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "volcano-py.clusterMetadata" (list (first .) (index . 2)) | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $release.Name }}-{{ index . 2 }}
subjects:
  - kind: ServiceAccount
    namespace: {{ $release.Namespace | quote }}
    name: {{ $release.Name }}-{{ index . 1 }}
{{- end }}
