# promtool test rules deploy/alerts.test.yaml
#
# ALERTS lists all that fire, so each case also shows which stay quiet.
rule_files: [chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
- name: a change of leader is quiet, and having none is not
  interval: 1m
  input_series:
  - {series: 'osstream_leader{pod="a"}', values: 1x9 stale}
  - {series: 'osstream_leader{pod="b"}', values: 0x11 1x17 0x9 stale}
  promql_expr_test:
  - {expr: 'ALERTS{alertstate="firing"}', eval_time: 16m, exp_samples: []}
  - expr: ALERTS
    eval_time: 36m
    exp_samples: &no-leader
    - {labels: 'ALERTS{alertname="OsstreamNoLeader", alertstate="firing", severity="warning"}', value: 1}
  - {expr: ALERTS, eval_time: 50m, exp_samples: *no-leader}

- name: a stopped migration goes on firing through a change of leader, until it is resumed
  interval: 1m
  input_series:
  - &leader {series: osstream_leader, values: 1x4400}
  - {series: 'osstream_migration_phase{pod="a", namespace="n", name="m", phase="Stopped"}', values: 1x9 stale}
  - {series: 'osstream_migration_phase{pod="b", namespace="n", name="m", phase="Stopped"}', values: _x11 1x8 stale}
  alert_rule_test:
  - {alertname: OsstreamMigrationStopped, eval_time: 4m, exp_alerts: []}
  - alertname: OsstreamMigrationStopped
    eval_time: 12m
    exp_alerts:
    - exp_labels: {namespace: "n", name: m, severity: warning}
      exp_annotations:
        summary: Migration n/m has stopped and needs a person.
        description: Run `kubectl -n n describe osmig m` for the cause.
  - {alertname: OsstreamMigrationStopped, eval_time: 23m, exp_alerts: []}

- name: migrations that wait for a person, beside those that do not
  interval: 1m
  input_series:
  - *leader
  - {series: 'osstream_migration_phase{namespace="n", name="running", phase="Running"}', values: 1x70}
  - {series: 'osstream_migration_phase{namespace="n", name="paused", phase="Paused"}', values: 1x70}
  - {series: 'osstream_migration_phase{namespace="n", name="refused", phase="Refused"}', values: 1x70}
  - {series: 'osstream_migration_phase{namespace="n", name="staged", phase="AwaitingApproval"}', values: 1x70}
  - {series: 'osstream_migration_phase{namespace="n", name="failed", phase="RolledBack"}', values: 1x70}
  - {series: 'osstream_condition{kind="Migration", namespace="n", name="failed", type="Degraded"}', values: 1x70}
  - {series: 'osstream_migration_phase{namespace="n", name="undone", phase="RolledBack"}', values: 1x70}
  - {series: 'osstream_condition{kind="Migration", namespace="n", name="undone", type="Degraded"}', values: 0x70}
  - {series: 'osstream_migration_phase{namespace="n", name="moved", phase="Migrated"}', values: 1x4400}
  promql_expr_test:
  - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
    eval_time: 65m
    exp_samples:
    - {labels: '{alertname="OsstreamMigrationBlocked", name="refused"}', value: 1}
    - {labels: '{alertname="OsstreamMigrationAwaitsApproval", name="staged"}', value: 1}
    - {labels: '{alertname="OsstreamMigrationTurnedBack", name="failed"}', value: 1}
  - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
    eval_time: 73h
    exp_samples:
    - {labels: '{alertname="OsstreamMigrationUnfinished", name="moved"}', value: 1}

- name: a pool that advances slowly, one that stands still, one that is done and one that failed
  interval: 1m
  input_series:
  - *leader
  - {series: 'osstream_pool_condition{pool="slow", type="Updating"}', values: 1x180}
  - {series: 'osstream_pool_nodes{pool="slow", state="updated"}', values: 0x79 1x79 2x20}
  - {series: 'osstream_pool_condition{pool="held", type="Updating"}', values: 1x180}
  - {series: 'osstream_pool_nodes{pool="held", state="updated"}', values: 0x9 1x170}
  - {series: 'osstream_pool_condition{pool="done", type="Updating"}', values: 0x180}
  - {series: 'osstream_pool_condition{pool="done", type="Degraded"}', values: 0x180}
  - {series: 'osstream_pool_nodes{pool="done", state="updated"}', values: 3x180}
  - {series: 'osstream_pool_condition{pool="failed", type="Degraded"}', values: 1x180}
  promql_expr_test:
  - expr: count by (alertname, pool) (ALERTS{alertstate="firing"})
    eval_time: 150m
    exp_samples:
    - {labels: '{alertname="OsstreamPoolUpdateStalled", pool="held"}', value: 1}
    - {labels: '{alertname="OsstreamPoolDegraded", pool="failed"}', value: 1}

- name: a lasting fault of a registry, a passing one, and a new image
  interval: 1m
  input_series:
  - *leader
  - {series: 'osstream_condition{kind="BootcStream", name="lasting", type="Degraded"}', values: 1x70}
  - {series: 'osstream_condition{kind="BootcStream", name="passing", type="Degraded"}', values: 0x55 1x7 0x7}
  - {series: 'osstream_condition{kind="BootcStream", name="new", type="UpdateAvailable"}', values: 1x70}
  - {series: 'osstream_condition{kind="BootcStream", name="passing", type="UpdateAvailable"}', values: 0x70}
  promql_expr_test:
  - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
    eval_time: 65m
    exp_samples:
    - {labels: '{alertname="OsstreamResourceDegraded", name="lasting"}', value: 1}
    - {labels: '{alertname="OsstreamUpdateAvailable", name="new"}', value: 1}

- name: a controller that always fails, and one that meets a conflict now and then
  interval: 1m
  input_series:
  - *leader
  - {series: 'osstream_reconciles_total{controller="render", result="error"}', values: 0+12x30}
  - {series: 'osstream_reconciles_total{controller="pool", result="error"}', values: 0+1x30}
  - {series: 'osstream_reconciles_total{controller="pool", result="ok"}', values: 0+9x30}
  promql_expr_test:
  - expr: count by (alertname, controller) (ALERTS{alertstate="firing"})
    eval_time: 25m
    exp_samples:
    - {labels: '{alertname="OsstreamReconcilesFailing", controller="render"}', value: 1}
