# Two racks of four nodes under one spine, with each of the three kinds of selector.
# Try it on: volcano-py sandbox --nodes 8 --cpu 4 --scheduler-conf examples/topology/scheduler.conf
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-0
spec:
  tier: 1
  tierName: rack
  members:
    - type: Node
      selector:
        regexMatch: {pattern: "^node-[0-3]$"}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: rack-1
spec:
  tier: 1
  tierName: rack
  members:
    - type: Node
      selector:
        labelMatch:
          matchExpressions:
            - {key: kubernetes.io/hostname, operator: In, values: [node-4, node-5, node-6, node-7]}
---
apiVersion: topology.volcano.sh/v1alpha1
kind: HyperNode
metadata:
  name: spine-0
spec:
  tier: 2
  tierName: spine
  members:
    - type: HyperNode
      selector:
        exactMatch: {name: rack-0}
    - type: HyperNode
      selector:
        exactMatch: {name: rack-1}
