# NVIDIA's DRA driver answers this with the ResourceClaimTemplate train-channel.
apiVersion: resource.nvidia.com/v1beta1
kind: ComputeDomain
metadata:
  name: train
spec:
  numNodes: 4
  channel:
    resourceClaimTemplate:
      name: train-channel
