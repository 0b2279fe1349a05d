# Two whole Ascend 910 nodes. hcclrank writes each pod's rank to the annotation hccl/rankIndex.
# Run Ascend's device plugin with -volcanoType=false. In Volcano mode it expects chips that its own
# scheduler plugin chose, and fails these pods. See docs/how-to/moving-from-volcano.md.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ascend-npu
spec:
  plugins:
    pytorch: []
    hcclrank: []
  policies:
    - events: [PodFailed, PodEvicted]
      action: RestartJob
  tasks:
    - name: master
      replicas: 1
      template: &trainer
        spec:
          restartPolicy: Never
          containers:
            - name: trainer
              image: registry.example.com/torch-npu-trainer:1 # Your image, with CANN and torch_npu.
              command:
                - torchrun
                - --nnodes=$(WORLD_SIZE)
                - --node-rank=$(RANK)
                - --nproc-per-node=8
                - --master-addr=$(MASTER_ADDR)
                - --master-port=$(MASTER_PORT)
                - train.py
              resources:
                limits:
                  huawei.com/Ascend910: 8
    - name: worker
      replicas: 1
      template: *trainer
