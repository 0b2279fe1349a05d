# Two workers, each with four GPUs of one island. They take back what inference has borrowed.
apiVersion: resource.k8s.io/v1
kind: ResourceClaimTemplate
metadata:
  name: island
spec:
  spec:
    devices:
      requests:
        - name: gpus
          exactly: {deviceClassName: training, count: 4}
      constraints:
        - matchAttribute: gpu.example.com/island
---
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: volcano-py
  queue: training
  minAvailable: 2
  tasks:
    - name: worker
      replicas: 2
      template:
        metadata:
          labels: {app: train}
        spec:
          restartPolicy: Never
          resourceClaims:
            - {name: gpus, resourceClaimTemplateName: island}
          containers:
            - name: main
              image: busybox
              command: [sleep, "3600"]
              resources:
                requests: {cpu: 8}
                claims: [{name: gpus}]
