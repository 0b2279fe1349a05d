{{- /*
Two schedulers that serve the same names would both fill the same nodes. Upgrades are checked too,
since the release being upgraded may be Volcano's own.
*/}}
{{- $steps := list }}
{{- $volcano := list "volcano-scheduler" "volcano-controller" "volcano-admission" "agent-scheduler" "volcano-hypernode-controller" }}
{{- range (lookup "apps/v1" "Deployment" "" "").items }}
  {{- $labels := .metadata.labels | default dict }}
  {{- $release := get $labels "app.kubernetes.io/instance" }}
  {{- /* Ours come first, since the values may give them Volcano's labels as well. */}}
  {{- if eq (get $labels "app.kubernetes.io/name") "volcano-py" }}
    {{- if or (ne $release $.Release.Name) (ne .metadata.namespace $.Release.Namespace) }}
      {{- fail (printf "volcano-py is already installed, as the release %s in %s. Upgrade or uninstall that one." $release .metadata.namespace) }}
    {{- end }}
  {{- else if and (has (get $labels "app") $volcano) (or .spec.replicas (.status).replicas) }}
    {{- $steps = append $steps (printf "kubectl delete deployment -n %s %s" .metadata.namespace .metadata.name) }}
  {{- end }}
{{- end }}
{{- range $kind := list "MutatingWebhookConfiguration" "ValidatingWebhookConfiguration" }}
  {{- range (lookup "admissionregistration.k8s.io/v1" $kind "" "").items }}
    {{- if hasPrefix "volcano-admission-service-" .metadata.name }}
      {{- $steps = append $steps (printf "kubectl delete %s %s" (lower $kind) .metadata.name) }}
    {{- end }}
  {{- end }}
{{- end }}
{{- if $steps }}
  {{- fail (printf "Volcano is installed, and volcano-py replaces it. These commands stop it, and keep its Jobs, queues and running pods:\n\n  %s\n\nThen install with --take-ownership --force-conflicts. See docs/how-to/moving-from-volcano.md." (join "\n  " $steps)) }}
{{- end }}
