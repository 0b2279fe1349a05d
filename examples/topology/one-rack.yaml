# Four replicas fill one rack. The other four wait, since they may not leave it.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: network-topology-job
spec:
  schedulerName: volcano
  minAvailable: 4
  networkTopology:
    mode: hard
    highestTierAllowed: 1
  tasks:
    - name: t0
      replicas: 8
      template:
        spec:
          containers:
            - name: c0
              image: nginx:latest
              resources:
                requests: {cpu: "4"}
                limits: {cpu: "4"}
