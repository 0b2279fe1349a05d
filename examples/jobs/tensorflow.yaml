# Two workers update a variable on a parameter server. The plugin sets TF_CONFIG.
apiVersion: batch.volcano.sh/v1alpha1
kind: Job
metadata:
  name: tensorflow
spec:
  plugins:
    tensorflow: ["--ps=ps", "--worker=worker", "--port=2222"]
  policies:
    - event: PodEvicted
      action: RestartJob
  tasks:
    - name: ps
      replicas: 1
      template: &server
        spec:
          restartPolicy: Never
          containers:
            - name: tensorflow
              image: tensorflow/tensorflow:2.19.0
              resources:
                requests: {cpu: 1, memory: 1Gi}
              command:
                - python
                - -c
                - |
                  import json, os
                  import tensorflow.compat.v1 as tf

                  tf.disable_eager_execution()
                  config = json.loads(os.environ["TF_CONFIG"])
                  role, index = config["task"]["type"], config["task"]["index"]
                  server = tf.train.Server(config["cluster"], job_name=role, task_index=index)
                  if role == "ps":
                      server.join()
                  with tf.device("/job:ps/task:0"):
                      steps = tf.Variable(0)
                      step = steps.assign_add(1)
                  peers = tf.ConfigProto(device_filters=["/job:ps", f"/job:worker/task:{index}"])
                  with tf.train.MonitoredTrainingSession(
                      server.target, is_chief=index == 0, config=peers
                  ) as session:
                      print([session.run(step) for _ in range(10)])
    - name: worker
      replicas: 2
      policies:
        - event: TaskCompleted # The parameter server never ends by itself.
          action: CompleteJob
      template: *server
