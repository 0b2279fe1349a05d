{{- /*
By default, a Lease renewal waits in the API server behind the same account's binds, and a leader
whose renewals are late exits. This gives ours the priority level of Kubernetes' own elections.
*/}}
{{- if dig "leaseFlowSchema" true .Values.AsMap }}
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "leases") | nindent 2 }}
spec:
  priorityLevelConfiguration: {name: leader-election}
  matchingPrecedence: 250
  distinguisherMethod: {type: ByUser}
  rules:
    - subjects:
        {{- range list "scheduler" "controllers" "agent" "sharding" }}
        - kind: ServiceAccount
          serviceAccount: {namespace: {{ quote $.Release.Namespace }}, name: {{ $.Release.Name }}-{{ . }}}
        {{- end }}
      resourceRules:
        - apiGroups: [coordination.k8s.io]
          resources: [leases]
          namespaces: [{{ quote .Release.Namespace }}]
          verbs: [get, create, patch]
{{- end }}
