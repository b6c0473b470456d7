# The workers are left to the tasks, so that a test may lose either without losing the store's disk.
operator: &on-the-control-plane
  nodeSelector: {node-role.kubernetes.io/control-plane: ""}
  tolerations:
    - {key: node-role.kubernetes.io/control-plane, effect: NoSchedule}
minio: *on-the-control-plane
