# Needs --feature-gates NamespaceQueue=true, capacity.conf and the namespace team-a.
# An administrator writes the Queue.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: gpu-shared
spec:
  allowedNamespaces:
  - team-a
---
# The tenant writes the rest.
apiVersion: scheduling.volcano.sh/v1beta1
kind: NamespaceQueue
metadata:
  name: training
  namespace: team-a
spec:
  parent: cluster/gpu-shared
  capability:
    nvidia.com/gpu: "8"
  deserved:
    nvidia.com/gpu: "4"
  reclaimable: true
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
  namespace: team-a
spec:
  queue: namespace/training
  tasks:
  - name: worker
    replicas: 2
    template:
      spec:
        restartPolicy: Never
        containers:
        - name: main
          image: busybox
          command: [sleep, "3600"]
          resources:
            limits: {nvidia.com/gpu: 1}
