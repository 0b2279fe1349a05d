# Builds HyperNodes from two node labels. See docs/discovery.md for UFM and RoCE.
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
            gpu:
              - nodeLabel: example.com/spine
              - nodeLabel: example.com/rack
              - nodeLabel: kubernetes.io/hostname
