# Prometheus alert rules. For the Prometheus Operator, this file's content is the spec of a PrometheusRule.
groups:
  - name: headway
    rules:
      - alert: HeadwayDown
        expr: absent(headway_writer)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Headway reports metrics, so nothing may be deploying.

      - alert: HeadwayHasNoWriter
        # Drop this rule while Headway only observes. The chart does so by itself.
        expr: max(headway_writer) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No Headway holds the Lease, so nothing deploys. The System page says why.

      - alert: HeadwayAppNeedsAttention
        # Without the cause, an app that swings between two of them still alerts.
        expr: max without (cause) (headway_app_trouble) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is stuck, failed or unhealthy. Run: headway app why {{ $labels.namespace }}/{{ $labels.name }}"

      - alert: HeadwayOperationStalled
        expr: headway_stalled_operations > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} operations show no progress. Run: headway app list"

      - alert: HeadwayAppNotCompared
        expr: headway_app_comparison_age_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} was last compared {{ $value | humanizeDuration }} ago, so its status may be wrong."

      - alert: HeadwayWorkPilesUp
        expr: headway_oldest_queued_work_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Work has been waiting for {{ $value | humanizeDuration }}. The System page names it."

      - alert: HeadwayClusterUnreachable
        # Argo CD has this series too, and may still run beside Headway.
        expr: argocd_cluster_connection_status == 0 and on (job, instance) headway_writer
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The cluster {{ $labels.server }} does not answer."

      - alert: HeadwayRepositoryUnreachable
        expr: headway_repository_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The repository {{ $labels.repo }} does not answer, so its commits are not deployed."

      - alert: HeadwayWatchBroken
        expr: headway_watch_up == 0 unless on (job, instance, server) argocd_cluster_connection_status == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} cannot be watched on {{ $labels.server }}."

      - alert: HeadwayPartBroken
        expr: headway_part_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Headway's {{ $labels.part }} does not work. The System page has the error."
