# A plain Kubernetes Job whose four pods start together or not at all.
apiVersion: batch/v1
kind: Job
metadata:
  name: batch-job-gang
  annotations:
    scheduling.volcano.sh/group-min-member: "4"
spec:
  parallelism: 4
  completions: 4
  template:
    spec:
      schedulerName: volcano-py
      restartPolicy: Never
      containers:
        - name: main
          image: busybox:1.36.1
          command: [sleep, "1"]
          resources:
            requests: {cpu: 1}
