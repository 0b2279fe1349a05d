apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  {{- include "volcano-py.clusterMetadata" (list . "critical") | nindent 2 }}
description: For volcano-py's own pods. The highest value that is not reserved for the system.
value: 1000000000
