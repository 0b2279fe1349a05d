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
              command: [ray, job, submit, "--address=http://ray-head-svc:8265", "--"]
              args: [python, -c, "import ray; ray.init(); print(ray.cluster_resources())"]
