# A share of one card: 3,000 MiB of its memory, and a quarter of its cores.
apiVersion: v1
kind: Pod
metadata:
  name: notebook
spec:
  schedulerName: volcano
  containers:
    - name: main
      image: ubuntu:24.04
      command: [sleep, infinity]
      resources:
        limits:
          volcano.sh/vgpu-number: 1
          volcano.sh/vgpu-memory: 3000
          volcano.sh/vgpu-cores: 25
