# Makes a tier-1 HyperNode of each NVLink clique.
apiVersion: v1
kind: ConfigMap
metadata:
  name: volcano-controller-configmap
  namespace: volcano-system
data:
  volcano-controller.conf: |
    networkTopologyDiscovery:
      - source: label
        enabled: true
        config:
          networkTopologyTypes:
            nvlink:
              - nodeLabel: nvidia.com/gpu.clique
              - nodeLabel: kubernetes.io/hostname
