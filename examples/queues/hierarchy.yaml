# Two departments share 16 GPUs. Needs capacity.conf.
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: research
spec:
  deserved: {nvidia.com/gpu: 12}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: vision
spec:
  parent: research
  deserved: {nvidia.com/gpu: 8}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: speech
spec:
  parent: research
  deserved: {nvidia.com/gpu: 4}
  capability: {nvidia.com/gpu: 6}
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: serving
spec:
  deserved: {nvidia.com/gpu: 4}
  guarantee:
    resource: {nvidia.com/gpu: 2}
