rule_files: [../../../deploy/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a Headway that goes away
    interval: 1m
    input_series:
      - {series: 'headway_writer{job="headway"}', values: 1x10 stale}
    alert_rule_test:
      - {eval_time: 10m, alertname: HeadwayDown}
      - eval_time: 17m
        alertname: HeadwayDown
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Headway reports metrics, so nothing may be deploying."

  - name: a standby is no fault while there is a writer
    interval: 1m
    input_series:
      - {series: 'headway_writer{instance="a"}', values: 0x20}
      - {series: 'headway_writer{instance="b"}', values: 1x10 0x10}
    alert_rule_test:
      - {eval_time: 10m, alertname: HeadwayHasNoWriter}
      - eval_time: 14m
        alertname: HeadwayHasNoWriter
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No Headway holds the Lease, so nothing deploys. The System page says why."

  - name: an app whose cause changes alerts once, and on time
    interval: 1m
    input_series:
      - {series: 'headway_app_trouble{namespace="argocd", name="shop", cause="CrashLoop"}', values: 1x5 stale}
      - {series: 'headway_app_trouble{namespace="argocd", name="shop", cause="Probe"}', values: _x6 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeadwayAppNeedsAttention}
      - eval_time: 11m
        alertname: HeadwayAppNeedsAttention
        exp_alerts:
          - exp_labels: {severity: warning, namespace: argocd, name: shop}
            exp_annotations:
              summary: "shop is stuck, failed or unhealthy. Run: headway app why argocd/shop"

  - name: operations that stay stalled
    interval: 1m
    input_series:
      - {series: 'headway_stalled_operations', values: 0x4 2x20}
    alert_rule_test:
      - {eval_time: 15m, alertname: HeadwayOperationStalled}
      - eval_time: 21m
        alertname: HeadwayOperationStalled
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "2 operations show no progress. Run: headway app list"

  - name: an app that is no longer compared
    interval: 1m
    input_series:
      - {series: 'headway_app_comparison_age_seconds{name="shop"}', values: 0+60x40}
      - {series: 'headway_app_comparison_age_seconds{name="bank"}', values: 180x40}
    alert_rule_test:
      - {eval_time: 30m, alertname: HeadwayAppNotCompared}
      - eval_time: 40m
        alertname: HeadwayAppNotCompared
        exp_alerts:
          - exp_labels: {severity: warning, name: shop}
            exp_annotations:
              summary: "shop was last compared 40m 0s ago, so its status may be wrong."

  - name: work that does not end
    interval: 1m
    input_series:
      - {series: 'headway_oldest_queued_work_seconds', values: 0+60x10}
    alert_rule_test:
      - {eval_time: 5m, alertname: HeadwayWorkPilesUp}
      - eval_time: 10m
        alertname: HeadwayWorkPilesUp
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: "Work has been waiting for 10m 0s. The System page names it."

  - name: a cluster that is down is one alert, and Argo CD's view of a cluster is none
    interval: 1m
    input_series:
      - {series: 'headway_writer{job="headway"}', values: 1x15}
      - {series: 'argocd_cluster_connection_status{job="headway", server="edge"}', values: 0x15}
      - {series: 'headway_watch_up{job="headway", server="edge", kind="Pod"}', values: 0x15}
      - {series: 'argocd_cluster_connection_status{job="argocd", server="main"}', values: 0x15}
      - {series: 'headway_watch_up{job="headway", server="main", kind="Job"}', values: 0x15}
    alert_rule_test:
      - {eval_time: 4m, alertname: HeadwayClusterUnreachable}
      - eval_time: 15m
        alertname: HeadwayClusterUnreachable
        exp_alerts:
          - exp_labels: {severity: critical, job: headway, server: edge}
            exp_annotations:
              summary: "The cluster edge does not answer."
      - eval_time: 15m
        alertname: HeadwayWatchBroken
        exp_alerts:
          - exp_labels: {severity: warning, job: headway, server: main, kind: Job}
            exp_annotations:
              summary: "Job cannot be watched on main."

  - name: a repository that stays down
    interval: 1m
    input_series:
      - {series: 'headway_repository_up{repo="shop"}', values: 0x15}
      - {series: 'headway_repository_up{repo="bank"}', values: 0x5 1x10}
    alert_rule_test:
      - {eval_time: 9m, alertname: HeadwayRepositoryUnreachable}
      - eval_time: 15m
        alertname: HeadwayRepositoryUnreachable
        exp_alerts:
          - exp_labels: {severity: warning, repo: shop}
            exp_annotations:
              summary: "The repository shop does not answer, so its commits are not deployed."

  - name: a broken part
    interval: 1m
    input_series:
      - {series: 'headway_part_up{part="History"}', values: 1x4 0x10}
    alert_rule_test:
      - {eval_time: 8m, alertname: HeadwayPartBroken}
      - eval_time: 12m
        alertname: HeadwayPartBroken
        exp_alerts:
          - exp_labels: {severity: warning, part: History}
            exp_annotations:
              summary: "Headway's History does not work. The System page has the error."
