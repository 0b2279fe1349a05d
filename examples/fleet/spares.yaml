# Eight workers in one rack, with two more of its nodes kept to replace any that fail.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: with-spares
  annotations:
    volcano.sh/spare-nodes: "2"
spec:
  networkTopology: {mode: hard, highestTierAllowed: 1}
  tasks:
    - name: worker
      replicas: 8
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: main
              image: busybox:1.36.1
              command: [sleep, "3600"]
              resources:
                limits: {nvidia.com/gpu: 8}
