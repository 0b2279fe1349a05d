groups:
  - name: volcano-py
    rules:
      - alert: VolcanoPyNoScheduler
        expr: absent(volcano_leader{role="batch"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No scheduler leads, so no pod is being placed.
      - alert: VolcanoPyNoControllers
        expr: absent(volcano_leader{role="controllers"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No controller leads, so Jobs do not start or finish.
      - alert: VolcanoPyConfigRejected
        expr: increase(volcano_config_reloads_total{result="error"}[15m]) > 0
        labels: {severity: warning}
        annotations:
          summary: The new scheduler config is wrong. The old one holds until the pod restarts.
      - alert: VolcanoPyWritesFailing
        expr: sum by (lane) (rate(volcano_writes_total{result="error"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The API server refuses {{ $labels.lane }} writes.
      - alert: VolcanoPyWatchFailing
        expr: sum by (kind) (rate(volcano_watch_errors_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The watch of {{ $labels.kind }} keeps failing, so the cache is stale.
      - alert: VolcanoPyCacheDrifted
        expr: increase(volcano_cache_rebuilds_total[1h]) > 0
        labels: {severity: warning}
        annotations:
          summary: The cache disagreed with a recount and was rebuilt. This is a bug.
      - alert: VolcanoPyObjectSetAside
        expr: sum by (stage) (increase(volcano_object_faults_total[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: An object was set aside at the stage {{ $labels.stage }}. The log names it.
      - alert: VolcanoPyLostPodsKept
        expr: max(volcano_lost_pods_kept) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Pods wait on a lost node. Once it is shut down, give it the taint out-of-service.
      - alert: VolcanoPyLongWait
        expr: max by (queue_name) (volcano_queue_longest_wait_seconds) > 12 * 3600
        for: 15m
        labels: {severity: info}
        annotations:
          summary: A gang has waited over 12 hours in the queue {{ $labels.queue_name }}.
      - alert: VolcanoPyBudgetLow
        expr: max by (queue_name, period, model) (volcano_queue_budget_used_ratio) >= 0.8
        labels: {severity: info}
        annotations:
          summary: The queue {{ $labels.queue_name }} has used 80% of a budget for the {{ $labels.period }}.
      - alert: VolcanoPyAccountingFails
        expr: sum(increase(volcano_accounting_errors_total[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Usage cannot be written, so budgets are not counted. The log says why.
