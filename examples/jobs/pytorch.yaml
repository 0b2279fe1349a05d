# Three processes add up their ranks. The plugin sets MASTER_ADDR, MASTER_PORT, WORLD_SIZE and RANK.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pytorch
spec:
  plugins:
    pytorch: ["--master=master", "--worker=worker", "--port=23456"]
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
              image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
              resources:
                requests: {cpu: 1, memory: 1Gi}
              command:
                - python
                - -c
                - |
                  import torch
                  import torch.distributed as dist

                  dist.init_process_group("gloo")
                  total = torch.tensor([dist.get_rank() + 1])
                  dist.all_reduce(total)
                  print(f"rank {dist.get_rank()} of {dist.get_world_size()}: sum {total.item()}")
                  dist.destroy_process_group()
    - name: worker
      replicas: 2
      template: *trainer
