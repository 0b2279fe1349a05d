# Prepares data, and then trains on it with more workers than the template has.
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: prepare
spec:
  tasks:
    - name: worker
      replicas: 1
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: "busybox:1.36.1", command: [sleep, "1"]}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobTemplate
metadata:
  name: train
spec:
  policies:
    - {event: PodFailed, action: RestartJob}
  tasks:
    - name: worker
      replicas: 2
      template:
        spec:
          restartPolicy: Never
          containers:
            - {name: main, image: "busybox:1.36.1", command: [sleep, "1"]}
---
apiVersion: flow.volcano.sh/v1alpha1
kind: JobFlow
metadata:
  name: model
spec:
  flows:
    - name: prepare
    - name: train
      dependsOn: {targets: [prepare]}
      patch:
        jobSpec:
          tasks: [{name: worker, replicas: 4}]
