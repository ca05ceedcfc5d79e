# Prometheus alert rules for a pulumi-etcd cluster.
# Scrape the stack's `metrics_targets` under one job for each cluster, with "etcd" in its name.
# Each runbook_url is a path in the checkout: put the address of your copy in front of `docs/`.
groups:
  - name: pulumi-etcd-members
    rules:
      - alert: EtcdTargetDown
        expr: up{job=~".*etcd.*"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#one-member-does-not-serve
          summary: "{{ $labels.instance }} does not answer. Run `pulumi-etcd status`."
      - alert: EtcdNoMemberServes
        expr: >-
          max by (job) (pulumi_etcd_serving) == 0
          or max by (job) (up{job=~".*etcd.*"}) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#there-is-no-quorum-or-data-was-deleted
          summary: "No member of {{ $labels.job }} serves. Run `pulumi-etcd status`."
      - alert: EtcdMemberNotServing
        expr: pulumi_etcd_serving == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#one-member-does-not-serve
          summary: "The member at {{ $labels.instance }} does not serve."
      - alert: EtcdNoLeader
        expr: etcd_server_has_leader == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#there-is-no-quorum-or-data-was-deleted
          summary: "The member at {{ $labels.instance }} has no leader."
      - alert: EtcdLeaderChurn
        expr: max by (job) (increase(etcd_server_leader_changes_seen_total[15m])) > 4
        for: 5m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#the-leader-changes-often-or-writes-are-slow
          summary: "The leader of {{ $labels.job }} keeps changing. Check disks and network."
      - alert: EtcdSlowFsync
        expr: histogram_quantile(0.99, rate(etcd_disk_wal_fsync_duration_seconds_bucket[5m])) > 0.25
        for: 10m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#the-leader-changes-often-or-writes-are-slow
          summary: "The disk at {{ $labels.instance }} takes {{ $value | humanizeDuration }} to sync."

  - name: pulumi-etcd-data
    rules:
      # The agent defragments at 80%, so only live data and history keep it there.
      - alert: EtcdQuotaNearlyFull
        expr: etcd_mvcc_db_total_size_in_bytes / etcd_server_quota_backend_bytes > 0.8
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#writes-fail-with-database-space-exceeded
          summary: "The database at {{ $labels.instance }} fills {{ $value | humanizePercentage }} of its quota. pulumi-etcd top shows what fills it."
      - alert: EtcdHistoryUncompacted
        expr: max by (job) (pulumi_etcd_history_uncompacted) == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#nobody-compacts-the-history
          summary: "Nobody compacts the history of {{ $labels.job }}, and it grows toward the quota."
      - alert: EtcdQuotaFull
        expr: max by (job) (pulumi_etcd_alarm_nospace) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#writes-fail-with-database-space-exceeded
          summary: "{{ $labels.job }} refuses writes. Delete keys or raise the quota."
      - alert: EtcdCorrupt
        expr: max by (job) (pulumi_etcd_alarm_corrupt) == 1
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#members-hold-different-data
          summary: "The members of {{ $labels.job }} hold different data. Run `pulumi-etcd status`."
      # The agents mend a first case sooner than this.
      - alert: EtcdMembersDisagree
        expr: max by (job) (pulumi_etcd_members_disagreeing) > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#members-hold-different-data
          summary: "The agents of {{ $labels.job }} find that its members' data differs. Run `pulumi-etcd status`."
      - alert: EtcdRestored
        expr: >-
          max by (job) (
            pulumi_etcd_restore_lost_seconds
            and time() - pulumi_etcd_restore_timestamp_seconds < 6 * 3600
          )
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#history-and-logs
          summary: >-
            {{ $labels.job }} was restored, and lost the writes of {{ $value | humanizeDuration }}.
            Restart clients that keep a cache.
      - alert: EtcdBackupOverdue
        expr: >-
          (min by (job) (pulumi_etcd_backup_age_seconds)
            > 2 * (max by (job) (pulumi_etcd_backup_interval_seconds) > 0))
          or (max by (job) (pulumi_etcd_backup_interval_seconds) > 0
            unless on (job) pulumi_etcd_backup_age_seconds)
        for: 15m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#backups-fail
          summary: "{{ $labels.job }} has no recent backup."
      - alert: EtcdBackupFailing
        expr: max by (job) (pulumi_etcd_backup_failing) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#backups-fail
          summary: "Backups of {{ $labels.job }} fail. `pulumi-etcd status` says why."
      - alert: EtcdBackupDamaged
        expr: max by (job) (pulumi_etcd_backups_damaged) > 0
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#backups-fail
          summary: "{{ $labels.job }} has a damaged backup. `pulumi-etcd backups` marks it."
      - alert: EtcdLogBehind
        expr: >-
          max by (job) (pulumi_etcd_log_enabled) == 1
          unless on (job) pulumi_etcd_log_failing == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/backups.md#what-can-be-lost
          summary: "The log of {{ $labels.job }} is not shipped. `pulumi-etcd status` says why."
      - alert: EtcdCopyBehind
        expr: >-
          max by (job) (pulumi_etcd_copy_enabled) == 1
          unless on (job) pulumi_etcd_copy_failing == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          runbook_url: docs/backups.md#the-loss-of-a-region
          summary: "The second store of {{ $labels.job }} is behind. `pulumi-etcd status` says why."
      - alert: EtcdRestoreDrillFailed
        expr: max by (job) (pulumi_etcd_restore_drill_failed) == 1
        labels: {severity: critical}
        annotations:
          runbook_url: docs/backups.md#proof
          summary: "A trial restore of {{ $labels.job }} failed. `pulumi-etcd status` says why."
      - alert: EtcdRestoreUnproved
        expr: >-
          time() - max by (job) (pulumi_etcd_restore_proved_timestamp_seconds > 0) > 2 * 86400
          or max by (job) (pulumi_etcd_restore_proved_timestamp_seconds) == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          runbook_url: docs/backups.md#proof
          summary: "No restore of {{ $labels.job }} has been proved in two days."

  - name: pulumi-etcd-agents
    rules:
      - alert: EtcdCertificateExpiring
        expr: min by (job) (pulumi_etcd_certificate_expiry_timestamp_seconds) - time() < 30 * 86400
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#certificates-are-near-their-end
          summary: "A certificate or CA of {{ $labels.job }} ends within 30 days. Run `pulumi up`."
      - alert: EtcdCertificateExpiringNow
        expr: min by (job) (pulumi_etcd_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#certificates-are-near-their-end
          summary: "A certificate or CA of {{ $labels.job }} ends within 7 days. Run `pulumi up`."
      - alert: EtcdAgentWaiting
        expr: pulumi_etcd_waiting_seconds > 900
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#one-member-does-not-serve
          summary: "The agent at {{ $labels.instance }} is still waiting. `pulumi-etcd status` says for what."
      - alert: EtcdAgentNeedsOperator
        expr: max by (job) (pulumi_etcd_settings_failed) == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          runbook_url: docs/operations.md#one-member-does-not-serve
          summary: "The agents of {{ $labels.job }} cannot go on alone. `pulumi-etcd status` says why."
      - alert: EtcdAgentStalled
        expr: pulumi_etcd_status_age_seconds > 900
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#one-member-does-not-serve
          summary: "The agent at {{ $labels.instance }} has been on one step for over 15 minutes."
      - alert: EtcdAgentsPaused
        expr: max by (job) (pulumi_etcd_paused) == 1
        for: 1h
        labels: {severity: warning}
        annotations:
          runbook_url: docs/operations.md#the-command
          summary: "{{ $labels.job }} is still paused, so nothing heals. Run `pulumi-etcd resume`."
