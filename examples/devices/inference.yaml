# Each replica takes half a GPU. Together they take 12 GPUs, of which 4 are borrowed.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: half-a-gpu
spec:
  spec:
    devices:
      requests:
        - name: gpu
          exactly:
            deviceClassName: inference
            capacity:
              requests: {memory: 40Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serve
spec:
  replicas: 24
  selector:
    matchLabels: {app: serve}
  template:
    metadata:
      labels: {app: serve}
      annotations:
        scheduling.volcano.sh/queue-name: inference
    spec:
      schedulerName: volcano-py
      resourceClaims:
        - {name: gpu, resourceClaimTemplateName: half-a-gpu}
      containers:
        - name: main
          image: busybox
          command: [sleep, infinity]
          resources:
            requests: {cpu: 1}
            claims: [{name: gpu}]
