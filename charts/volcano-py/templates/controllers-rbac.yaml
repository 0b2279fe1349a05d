apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "controllers") | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [pods]
    verbs: [list, watch, create, delete]
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [namespaces, resourcequotas]
    verbs: [get]
  # A PodTemplate is only ever a dry run, which checks a Job's tasks.
  - apiGroups: [""]
    resources: [events, podtemplates]
    verbs: [create]
  # What a Job's volumes and plugins need. None of these can be listed.
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, create]
  - apiGroups: [""]
    resources: [configmaps, secrets]
    verbs: [get, create, patch, delete]
  - apiGroups: [""]
    resources: [services]
    verbs: [get, create, delete]
  - apiGroups: [networking.k8s.io]
    resources: [networkpolicies]
    verbs: [get, create, delete]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: [list, watch]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [batch.volcano.sh]
    resources: [jobs/status]
    verbs: [patch]
  # Some clusters ask for this of whoever sets blockOwnerDeletion.
  - apiGroups: [batch.volcano.sh]
    resources: [jobs/finalizers]
    verbs: [update]
  # To see since when the API server has checked the authors of Commands.
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingadmissionpolicybindings]
    verbs: [list]
  - apiGroups: [bus.volcano.sh]
    resources: [commands]
    verbs: [list, watch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [podgroups]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [namespacequeues]
    verbs: [get, list, watch]
  - apiGroups: [scheduling.volcano.sh]
    resources: [queues/status, namespacequeues/status]
    verbs: [patch]
  - apiGroups: [shard.volcano.sh]
    resources: [nodeshards]
    verbs: [list]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes]
    verbs: [list, watch, create, patch, delete]
  - apiGroups: [topology.volcano.sh]
    resources: [hypernodes/status]
    verbs: [patch]
---
{{ include "volcano-py.binding" (list . "controllers" "controllers" "") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "volcano-py.metadata" (list . "controllers") | nindent 2 }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [volcano-py-controllers]
    verbs: [get, patch]
---
{{ include "volcano-py.binding" (list . "controllers" "controllers" .Release.Namespace) }}
