# A Ray cluster that lasts as long as its driver. The plugin writes the commands of head and workers.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: ray
spec:
  minAvailable: 3 # The head and the workers. The driver is created only once they are ready.
  plugins:
    ray: []
  tasks:
    - name: head
      replicas: 1
      template:
        spec:
          containers:
            - name: head
              image: rayproject/ray:2.49.0
              readinessProbe:
                tcpSocket: {port: 8265}
              resources:
                requests: {cpu: 1, memory: 2Gi}
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: rayproject/ray:2.49.0
              resources:
                requests: {cpu: 1, memory: 2Gi}
    - name: driver
      replicas: 1
      dependsOn:
        name: [head, worker]
      policies:
        - event: TaskCompleted
          action: CompleteJob
        - event: PodFailed
          action: RestartPod
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: driver
              image: rayproject/ray:2.49.0
              # Or the program's output would show in the pod's log only when the job ends.
              env:
                - {name: PYTHONUNBUFFERED, value: "1"}
              command: [ray, job, submit, "--address=http://ray-head-svc:8265", "--"]
              # A worker's pod is ready before it has joined Ray, so the program waits for them all.
              # The plugin sets VC_WORKER_NUM, and Kubernetes puts its value into this text.
              args:
                - python
                - -uc
                - |
                  import sys, time, ray

                  ray.init()
                  wanted, deadline = 1 + $(VC_WORKER_NUM), time.monotonic() + 300
                  while (joined := sum(node['Alive'] for node in ray.nodes())) < wanted:
                      print(f'{joined} of {wanted} nodes have joined')
                      if time.monotonic() > deadline:
                          sys.exit('gave up waiting for the workers')
                      time.sleep(2)
                  print(f'all {wanted} nodes have joined:', ray.cluster_resources())
