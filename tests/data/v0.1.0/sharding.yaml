schedulerConfigs:
- name: agent-scheduler
  policies:
  - name: demand
  - name: node-limit
    arguments: {minNodes: 1}
- name: volcano-py
  policies:
  - name: demand
