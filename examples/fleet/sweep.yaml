# A sweep of 200 trials that survives any number of evictions.
# Without the podFailurePolicy each evicted pod counts as a failure, and a few end the whole sweep.
apiVersion: batch/v1
kind: Job
metadata:
  name: sweep
spec:
  completionMode: Indexed
  completions: 200
  parallelism: 50
  # A trial that fails by itself is tried once more, and then fails alone.
  backoffLimitPerIndex: 1
  podFailurePolicy:
    rules:
      - action: Ignore
        onPodConditions:
          - type: DisruptionTarget
  template:
    spec:
      schedulerName: volcano-py
      restartPolicy: Never
      containers:
        - name: trial
          image: busybox:1.36.1
          command: [sh, -c, "echo trial $JOB_COMPLETION_INDEX; sleep 60"]
          resources:
            requests: {cpu: 1}
