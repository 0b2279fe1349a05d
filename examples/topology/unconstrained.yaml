# With network-topology-aware, both pods go to one rack and leave the other whole.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: network-topology-job
spec:
  schedulerName: volcano
  minAvailable: 2
  tasks:
    - name: t0
      replicas: 2
      template:
        spec:
          containers:
            - name: c0
              image: nginx:latest
              resources:
                requests: {cpu: "4"}
                limits: {cpu: "4"}
