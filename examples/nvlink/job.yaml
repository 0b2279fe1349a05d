# Four GB200 nodes, in two partitions of two. Each partition lies within one NVLink clique.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: train
spec:
  schedulerName: volcano
  minAvailable: 4
  tasks:
    - name: worker
      replicas: 4
      partitionPolicy:
        totalPartitions: 2
        partitionSize: 2
        networkTopology:
          mode: hard
          highestTierAllowed: 1
      template:
        spec:
          resourceClaims:
            - name: channel
              resourceClaimTemplateName: train-channel
          containers:
            - name: main
              image: ubuntu:24.04
              command: [sleep, infinity]
              resources:
                limits: {nvidia.com/gpu: 4}
                claims:
                  - name: channel
