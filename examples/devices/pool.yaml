# Two classes and two queues on one pool of 16 GPUs of 80Gi.
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: training
spec:
  selectors:
    - cel:
        expression: >-
          device.driver == "gpu.example.com" &&
          device.capacity["gpu.example.com"].memory.compareTo(quantity("64Gi")) >= 0
---
apiVersion: resource.k8s.io/v1
kind: DeviceClass
metadata:
  name: inference
spec:
  selectors:
    - cel:
        expression: device.driver == "gpu.example.com" && device.allowMultipleAllocations
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: training
spec:
  deserved:
    deviceclass/training: 8
  capability:
    deviceclass/training: 16
    deviceclass/inference: 0
    deviceclass/gpu.example.com: 0  # Any other class of the same GPUs would be unlimited.
---
apiVersion: scheduling.volcano.sh/v1beta1
kind: Queue
metadata:
  name: inference
spec:
  deserved:
    memory.deviceclass/inference: 640Gi
  capability:
    memory.deviceclass/inference: 1280Gi
    deviceclass/training: 0
    deviceclass/gpu.example.com: 0
