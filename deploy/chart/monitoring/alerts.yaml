# Only the leader reports these series. `max_over_time(...[2m])` and `max by` carry an alert over a
# change of leader, which would otherwise resolve it and start its wait again.
groups:
- name: osstream
  rules:
  - alert: OsstreamNoLeader
    expr: absent(osstream_leader == 1)
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: No replica of the osstream operator leads, or none is scraped.
      description: >-
        Migrations and node updates stand still, and a node that was draining stays cordoned.
        Look at the pods of Deployment osstream-operator and their logs.

  - alert: OsstreamReconcilesFailing
    expr: >-
      sum by (controller) (rate(osstream_reconciles_total{result="error"}[10m]))
      / sum by (controller) (rate(osstream_reconciles_total[10m])) > 0.5
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Most reconciles of controller {{ $labels.controller }} fail.
      description: The API server refuses or misses its requests. The leader's log has the cause.

  - alert: OsstreamMigrationStopped
    expr: max by (namespace, name) (max_over_time(osstream_migration_phase{phase="Stopped"}[2m]))
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Migration {{ $labels.namespace }}/{{ $labels.name }} has stopped and needs a person.
      description: Run `kubectl -n {{ $labels.namespace }} describe osmig {{ $labels.name }}` for the cause.

  - alert: OsstreamMigrationBlocked
    expr: >-
      max by (namespace, name, phase)
      (max_over_time(osstream_migration_phase{phase=~"Invalid|Refused|Blocked"}[2m]))
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: Migration {{ $labels.namespace }}/{{ $labels.name }} is {{ $labels.phase }}.
      description: Run `kubectl -n {{ $labels.namespace }} describe osmig {{ $labels.name }}` for the fix.

  # One that a person rolled back is not degraded.
  - alert: OsstreamMigrationTurnedBack
    expr: >-
      max by (namespace, name) (max_over_time(osstream_migration_phase{phase=~"RollingBack|RolledBack"}[2m]))
      and on (namespace, name) max_over_time(osstream_condition{kind="Migration", type="Degraded"}[2m]) == 1
    for: 5m
    labels: {severity: warning}
    annotations:
      summary: Migration {{ $labels.namespace }}/{{ $labels.name }} failed and turned back.
      description: Run `kubectl -n {{ $labels.namespace }} describe osmig {{ $labels.name }}` for the cause.

  - alert: OsstreamMigrationAwaitsApproval
    expr: max by (namespace, name) (max_over_time(osstream_migration_phase{phase="AwaitingApproval"}[2m]))
    for: 1h
    labels: {severity: info}
    annotations:
      summary: Migration {{ $labels.namespace }}/{{ $labels.name }} has passed a stage and awaits approval.
      description: Its status says what to put in spec.approved.

  - alert: OsstreamMigrationUnfinished
    expr: max by (namespace, name) (max_over_time(osstream_migration_phase{phase="Migrated"}[2m]))
    for: 3d
    labels: {severity: info}
    annotations:
      summary: Migration {{ $labels.namespace }}/{{ $labels.name }} has waited three days to be finished.
      description: After a move side by side, the emptied machines run until spec.finish is set.

  - alert: OsstreamPoolDegraded
    expr: max by (pool) (max_over_time(osstream_pool_condition{type="Degraded"}[2m])) == 1
    for: 10m
    labels: {severity: warning}
    annotations:
      summary: MachineConfigPool {{ $labels.pool }} is degraded.
      description: >-
        A node's update, the pool's config or its image has failed.
        Run `kubectl describe machineconfigpool {{ $labels.pool }}` for the cause.

  # A drain, an image's download and a reboot take minutes. Pulling alone may take an hour.
  - alert: OsstreamPoolUpdateStalled
    expr: >-
      max by (pool) (max_over_time(osstream_pool_condition{type="Updating"}[2m])) == 1
      and on (pool)
      max by (pool) (max_over_time(osstream_pool_nodes{state="updated"}[5m]))
      == min by (pool) (min_over_time(osstream_pool_nodes{state="updated"}[5m]))
    for: 2h
    labels: {severity: warning}
    annotations:
      summary: No node of MachineConfigPool {{ $labels.pool }} has completed its update in two hours.
      description: A budget may hold a drain. Run `kubectl describe machineconfignodes`.

  - alert: OsstreamResourceDegraded
    expr: >-
      max by (kind, namespace, name)
      (max_over_time(osstream_condition{kind!="Migration", type="Degraded"}[2m])) == 1
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: "{{ $labels.kind }} {{ $labels.name }} is degraded."
      description: Its condition Degraded gives the cause, such as a registry that cannot be read.

  - alert: OsstreamUpdateAvailable
    expr: >-
      max by (name)
      (max_over_time(osstream_condition{kind="BootcStream", type="UpdateAvailable"}[2m])) == 1
    for: 1h
    labels: {severity: info}
    annotations:
      summary: BootcStream {{ $labels.name }} has a newer image.
      description: To accept it, copy status.offered into the spec.
