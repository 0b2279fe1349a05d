{{/* The text of volcano-scheduler.conf. */}}
{{- define "volcano-py.schedulerConfig" -}}
{{- include "volcano-py.translateValues" . }}
{{- $text := include "volcano-py.chosenConfig" . }}
{{- with .Values.scheduler.recovery }}
  {{- $text = include "volcano-py.withAllocateArguments" (list $text .) }}
{{- end }}
{{- $listed := include "volcano-py.plugins" $text | fromYaml }}
{{- $added := list }}
{{- range $name, $on := dict "fence" .Values.coexistence.fence "gang-budget" .Values.coexistence.gangBudget }}
  {{- if and $on (not (hasKey $listed $name)) }}
    {{- $added = append $added (dict "name" $name) }}
  {{- end }}
{{- end }}
{{- if $added }}
  {{- $config := fromYaml $text }}
  {{- set $config "tiers" (append ($config.tiers | default list) (dict "plugins" $added)) | toYaml }}
{{- else }}
  {{- $text }}
{{- end }}
{{- end }}

{{/* Takes a scheduler config's text and arguments for allocate, and gives the text with them set. */}}
{{- define "volcano-py.withAllocateArguments" -}}
{{- $config := fromYaml (first .) }}
{{- $arguments := dict }}
{{- $others := list }}
{{- range $config.configurations }}
  {{- if eq (toString .name) "allocate" }}
    {{- $arguments = .arguments | default dict }}
  {{- else }}
    {{- $others = append $others . }}
  {{- end }}
{{- end }}
{{- range $name, $value := last . }}
  {{- $_ := set $arguments $name $value }}
{{- end }}
{{- set $config "configurations" (append $others (dict "name" "allocate" "arguments" $arguments)) | toYaml }}
{{- end }}

{{- define "volcano-py.chosenConfig" -}}
{{- $text := .Values.scheduler.config | default (include "volcano-py.preset" .) }}
{{- $config := fromYaml $text }}
{{- if $config.Error }}
  {{- fail (printf "scheduler.config is not a YAML mapping: %s" $config.Error) }}
{{- end }}
{{- if not .Values.custom.namespace_queue_enable }}
  {{- $text }}
{{- else if .Values.scheduler.config }}
  {{- $plugins := include "volcano-py.plugins" $text | fromYaml }}
  {{- if or $plugins.proportion (not ($plugins.capacity).enableHierarchy) }}
    {{- fail "custom.namespace_queue_enable needs a scheduler.config with the plugin capacity, its enableHierarchy: true, and no proportion" }}
  {{- end }}
  {{- $text }}
{{- else }}
  {{- range $config.tiers }}
    {{- range .plugins }}
      {{- /* capacity would warn at each start that proportion's arguments have no effect. */}}
      {{- if eq .name "proportion" }}{{ $_ := unset . "arguments" }}{{ end }}
      {{- if has .name (list "proportion" "capacity") }}
        {{- $_ := set (set . "name" "capacity") "enableHierarchy" true }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- toYaml $config }}
{{- end }}
{{- end }}

{{- define "volcano-py.preset" -}}
{{- $presets := dict }}
{{- range $path, $_ := .Files.Glob "presets/*.conf" }}
  {{- $_ := set $presets (base $path | trimSuffix ".conf") ($.Files.Get $path) }}
{{- end }}
{{- $known := keys $presets | sortAlpha | join ", " }}
{{- get $presets .Values.scheduler.preset | required (printf "scheduler.preset %q is unknown; known: %s" .Values.scheduler.preset $known) }}
{{- end }}

{{/* Takes a scheduler config's text, and gives its plugins by name, as YAML. */}}
{{- define "volcano-py.plugins" -}}
{{- $plugins := dict }}
{{- range (fromYaml .).tiers }}
  {{- range .plugins }}
    {{- $_ := set $plugins (toString .name) . }}
  {{- end }}
{{- end }}
{{- toYaml $plugins }}
{{- end }}
