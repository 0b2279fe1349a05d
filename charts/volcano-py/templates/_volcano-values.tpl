{{/*
Rewrites Volcano's values, under `basic` and `custom`, into ours, by the tables of
volcano-values.yaml. It runs once, and every template that reads such a value calls it first.
It leaves what it has to tell in .Values.notes.
*/}}
{{- define "volcano-py.translateValues" -}}
{{- if not (hasKey .Values "notes") }}
  {{- $_ := set .Values "notes" list }}
  {{- $tables := .Files.Get "volcano-values.yaml" | fromYaml }}
  {{- $given := dict }}
  {{- range $section := list "basic" "custom" }}
    {{- range $key, $value := get $.Values $section | default dict }}
      {{- /* Volcano's chart writes "not set" as null or as empty text. */}}
      {{- if not (or (kindIs "invalid" $value) (eq (toString $value) "")) }}
        {{- $_ := set $given (printf "%s.%s" $section $key) $value }}
      {{- end }}
    {{- end }}
  {{- end }}
  {{- $scope := dict "root" . "values" .Values "given" $given "tables" $tables }}
  {{- range list "refuse" "noteIgnored" "rename" "translatePods" "translateParts" "translateSharding" }}
    {{- include (print "volcano-py.volcano." .) $scope }}
  {{- end }}
{{- end }}
{{- end }}

{{/* Takes (list VALUES TEXT). */}}
{{- define "volcano-py.volcano.note" -}}
{{- $_ := set (first .) "notes" (append (first .).notes (last .)) }}
{{- end }}

{{- define "volcano-py.volcano.refuse" -}}
{{- $problems := list }}
{{- range $key, $rule := .tables.refused }}
  {{- $text := get $.given $key | toString }}
  {{- if and (regexMatch $rule.if $text) (not (and $rule.unless (regexMatch $rule.unless $text))) }}
    {{- $problems = append $problems (printf "%s=%s: %s" $key $text $rule.remedy) }}
  {{- end }}
{{- end }}
{{- if (get .given "custom.admission_config_override" | fromYaml).resourceGroups }}
  {{- $problems = append $problems "custom.admission_config_override: no webhook rewrites pods by resourceGroups. Do that with a MutatingAdmissionPolicy or a policy engine, or tie queues to nodes with the plugin nodegroup." }}
{{- end }}
{{- range $key := keys .given | sortAlpha }}
  {{- if not (include "volcano-py.volcano.knows" (list $.tables $key)) }}
    {{- $problems = append $problems (printf "%s: neither this chart nor Volcano's has this value." $key) }}
  {{- end }}
{{- end }}
{{- if $problems }}
  {{- fail (printf "These values cannot be used:\n\n  %s\n\nSee docs/reference/volcano.md." (join "\n  " $problems)) }}
{{- end }}
{{- end }}

{{/* Gives text if some table has the key. Takes (list TABLES KEY). */}}
{{- define "volcano-py.volcano.knows" -}}
{{- $tables := first . }}
{{- $patterns := concat $tables.translated (keys $tables.renamed $tables.refused) }}
{{- range $tables.ignored }}
  {{- $patterns = concat $patterns .keys }}
{{- end }}
{{- range $tables.podSettings }}
  {{- $patterns = append $patterns (printf "custom.(%s)_%s" (values $tables.components | join "|") .suffix) }}
  {{- with .fallback }}{{ $patterns = append $patterns (print "custom." .) }}{{ end }}
{{- end }}
{{- regexFind (printf "^(%s)$" (join "|" $patterns)) (last .) }}
{{- end }}

{{- define "volcano-py.volcano.noteIgnored" -}}
{{- range $group := .tables.ignored }}
  {{- $found := list }}
  {{- range $key, $_ := $.given }}
    {{- if regexMatch (printf "^(%s)$" (join "|" $group.keys)) $key }}
      {{- $found = append $found $key }}
    {{- end }}
  {{- end }}
  {{- if $found }}
    {{- include "volcano-py.volcano.note" (list $.values (printf "%s: no effect, since %s." (join ", " $found) $group.why)) }}
  {{- end }}
{{- end }}
{{- end }}

{{- define "volcano-py.volcano.rename" -}}
{{- range $key, $ours := .tables.renamed }}
  {{- if hasKey $.given $key }}
    {{- $path := splitList "." $ours }}
    {{- $section := get $.values (first $path) | default dict }}
    {{- $value := get $.given $key }}
    {{- if eq (last $path) "config" }}
      {{- if $section.config }}
        {{- fail (printf "%s and %s are both set; remove one" $key $ours) }}
      {{- end }}
      {{- /* Volcano's chart takes the controllers' config as a mapping. */}}
      {{- if kindIs "map" $value }}{{ $value = toYaml $value }}{{ end }}
    {{- end }}
    {{- $_ := set $.values (first $path) (set $section (last $path) $value) }}
  {{- end }}
{{- end }}
{{- end }}

{{/* As in Volcano, a component's own setting replaces the one for all, and is not merged with it. */}}
{{- define "volcano-py.volcano.translatePods" -}}
{{- $given := .given }}
{{- $common := get $given "custom.common_labels" | default dict }}
{{- $_ := set .values "labels" (merge (dict) $common (.values.labels | default dict)) }}
{{- $_ := set .values "podLabels" (merge (dict) $common (.values.podLabels | default dict)) }}
{{- range $component, $prefix := .tables.components }}
  {{- $own := get $.values $component | default dict }}
  {{- range $field, $keys := $.tables.podSettings }}
    {{- $start := $keys.sharedBySchedulers | default false | ternary (trimPrefix "agent_" $prefix) $prefix }}
    {{- with or (get $given (printf "custom.%s_%s" $prefix $keys.suffix)) (get $given (printf "custom.%s_%s" $start $keys.suffix)) (get $given (print "custom." $keys.fallback)) }}
      {{- $_ := set $own $field (deepCopy .) }}
    {{- end }}
  {{- end }}
  {{- if ge (get $given (printf "custom.%s_log_level" (trimPrefix "agent_" $prefix)) | int) 5 }}
    {{- $_ := set $own "logLevel" "debug" }}
  {{- end }}
{{- end }}
{{- if or (hasKey $given "custom.scheduler_resources") (hasKey $given "custom.controller_resources") }}
  {{- include "volcano-py.volcano.note" (list .values "custom.scheduler_resources, custom.controller_resources: applied, but sized for Volcano. The chart's own memory limits are 2Gi.") }}
{{- end }}
{{- with get $given "basic.image_pull_secret" }}
  {{- $_ := set $.values.image "pullSecrets" (append ($.values.image.pullSecrets | default list) . | uniq) }}
{{- end }}
{{- $registry := get $given "basic.image_registry" }}
{{- $hasRegistry := regexMatch "^(localhost|[^/]*[.:][^/]*)/" .values.image.repository }}
{{- if and $registry (ne $registry "docker.io") (not $hasRegistry) }}
  {{- $_ := set .values.image "repository" (printf "%s/%s" $registry .values.image.repository) }}
{{- end }}
{{- end }}

{{/* Which parts run, and under which names. */}}
{{- define "volcano-py.volcano.translateParts" -}}
{{- $given := .given }}
{{- $values := .values }}
{{- with get $given "custom.admission_replicas" }}
  {{- $_ := set $values.controllers "replicas" (max . $values.controllers.replicas) }}
{{- end }}
{{- range $component, $key := dict "scheduler" "custom.scheduler_enable" "controllers" "custom.controller_enable" }}
  {{- if eq (get $given $key | toString) "false" }}
    {{- if and (eq $component "controllers") (dig "enabled" true $values.webhook) }}
      {{- fail "custom.controller_enable=false needs custom.admission_enable=false, since the controllers' pods serve the webhook" }}
    {{- end }}
    {{- $_ := set (get $values $component) "replicas" 0 }}
  {{- end }}
{{- end }}
{{- if get $given "custom.agent_scheduler_enable" }}
  {{- $_ := set $values.agent "enabled" true }}
  {{- if hasKey $given "custom.scheduler_config_override" }}
    {{- include "volcano-py.volcano.note" (list $values "custom.scheduler_config_override: not given to the agent scheduler; set agent.config.") }}
  {{- end }}
{{- end }}
{{- range $component, $key := dict "scheduler" "custom.scheduler_name" "agent" "custom.agent_scheduler_name" }}
  {{- with get $given $key }}
    {{- $own := get $values $component }}
    {{- $_ := set $own "extraNames" (append ($own.extraNames | default list) .) }}
  {{- end }}
{{- end }}
{{- if regexMatch "(?i)NamespaceQueue=true" (print (get $given "custom.scheduler_feature_gates") (get $given "custom.admission_feature_gates")) }}
  {{- $_ := set $values.custom "namespace_queue_enable" true }}
{{- end }}
{{- if get $given "custom.metrics_enable" }}
  {{- $_ := set $values.monitoring "dashboard" true }}
  {{- if .root.Capabilities.APIVersions.Has "monitoring.coreos.com/v1" }}
    {{- $_ := set (set $values.monitoring "serviceMonitor" true) "alerts" true }}
  {{- end }}
  {{- include "volcano-py.volcano.note" (list $values "custom.metrics_enable: installs no Prometheus or Grafana, but a dashboard, and with the Prometheus Operator a ServiceMonitor and alerts.") }}
{{- end }}
{{- end }}

{{- define "volcano-py.volcano.translateSharding" -}}
{{- $batch := get .given "custom.scheduler_sharding_mode" }}
{{- $agent := and .values.agent.enabled (get .given "custom.agent_scheduler_sharding_mode") }}
{{- if and $batch $agent (ne $batch $agent) }}
  {{- fail "custom.scheduler_sharding_mode and custom.agent_scheduler_sharding_mode differ, and there is one mode for both; set only sharding.mode" }}
{{- end }}
{{- with or $batch $agent }}
  {{- $_ := set $.values.sharding "mode" . }}
  {{- if and $.values.agent.enabled (not (and $batch $agent)) }}
    {{- include "volcano-py.volcano.note" (list $.values (printf "The sharding mode %s holds for both schedulers." .)) }}
  {{- end }}
{{- end }}
{{- end }}
