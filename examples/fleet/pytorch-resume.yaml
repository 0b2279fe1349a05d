# Two processes train together, save when they get SIGTERM, and resume from what they saved.
# It needs a ReadWriteMany volume claim named `checkpoints`.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: pytorch-resume
  annotations:
    volcano.sh/checkpoints-on-termination: "true"
spec:
  maxRetry: 100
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
          # Enough for one step and one save.
          terminationGracePeriodSeconds: 120
          volumes:
            - name: checkpoints
              persistentVolumeClaim: {claimName: checkpoints}
          containers:
            - name: trainer
              image: pytorch/pytorch:2.7.1-cuda12.6-cudnn9-runtime
              resources:
                requests: {cpu: 1, memory: 1Gi}
              volumeMounts:
                - {name: checkpoints, mountPath: /checkpoints}
              env:
                - {name: CHECKPOINT, value: /checkpoints/pytorch-resume.pt}
              # Python must be the container's first process, or it never gets the signal.
              command:
                - python
                - -uc
                - |
                  import os, signal, sys, threading
                  import torch
                  import torch.distributed as dist

                  STEPS, SAVE_EVERY, PATH = 100_000, 10_000, os.environ["CHECKPOINT"]
                  told = threading.Event()
                  signal.signal(signal.SIGTERM, lambda *_: told.set())

                  dist.init_process_group("gloo")
                  model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(32, 1))
                  optimizer, done = torch.optim.Adam(model.parameters()), 0
                  if os.path.exists(PATH):
                      weights, moments, done = torch.load(PATH)
                      model.load_state_dict(weights)
                      optimizer.load_state_dict(moments)
                  print(f"starting after step {done}")

                  for step in range(done + 1, STEPS + 1):
                      batch = torch.randn(64, 32)
                      optimizer.zero_grad()
                      (model(batch) - batch.sum(1, keepdim=True)).square().mean().backward()
                      optimizer.step()

                      # The signals come at different moments, and all must stop at one step.
                      stop = torch.tensor(int(told.is_set()))
                      dist.all_reduce(stop)
                      # A node that fails gives no warning, so save from time to time as well.
                      if dist.get_rank() == 0 and (stop or step % SAVE_EVERY == 0):
                          torch.save((model.state_dict(), optimizer.state_dict(), step), f"{PATH}.new")
                          os.replace(f"{PATH}.new", PATH)
                      if stop:
                          dist.barrier()
                          sys.exit(143)
                  dist.destroy_process_group()
    - name: worker
      replicas: 1
      template: *trainer
