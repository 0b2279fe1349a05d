# The master runs a command on each worker over ssh. Its end completes the Job.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: mpi
spec:
  minAvailable: 2 # The workers. The master is created only once they are ready.
  plugins:
    mpi: ["--master=master", "--worker=worker"]
  tasks:
    - name: master
      replicas: 1
      dependsOn:
        name: [worker]
      policies:
        - event: TaskCompleted
          action: CompleteJob
        - event: PodFailed
          action: RestartJob
      template:
        spec:
          restartPolicy: Never
          containers:
            - name: master
              image: volcanosh/example-mpi:0.0.3
              command: [sh, -c, "mpiexec --allow-run-as-root --host $MPI_HOST -np 2 hostname"]
    - name: worker
      replicas: 2
      template:
        spec:
          containers:
            - name: worker
              image: volcanosh/example-mpi:0.0.3
              command: [sh, -c, "mkdir -p /var/run/sshd && exec /usr/sbin/sshd -D"]
              readinessProbe:
                tcpSocket: {port: 22}
              resources:
                requests: {cpu: 1}
