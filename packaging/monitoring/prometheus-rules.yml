# SPDX-License-Identifier: BSD-3-Clause
# Prometheus's alerting rules for the metrics of timekits watch. See docs/monitoring.md.
# Every volume repeats the figures of its store, so the rules about stores drop the label volume.

groups:
  - name: bdev-timetravel
    rules:
      - alert: TimetravelRansomware
        expr: timetravel_unacknowledged_alerts{kind="ransomware"} > 0
        labels: {severity: critical}
        annotations:
          summary: Ransomware is suspected on {{ $labels.volume }} or its group
          description: Run timekits status on {{ $labels.instance }}, and then timekits recover.

      - alert: TimetravelDamage
        expr: timetravel_unacknowledged_alerts{kind="damage"} > 0
        labels: {severity: critical}
        annotations:
          summary: Data of {{ $labels.volume }} or its group cannot be read
          description: timekits status on {{ $labels.instance }} names the range.

      - alert: TimetravelTargetDown
        expr: timetravel_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: The target on {{ $labels.instance }} does not answer
          description: Its guests may have lost their disks. See the log of bdev-timetravel.service.

      - alert: TimetravelWatcherDown
        expr: up{job="timetravel"} == 0 or absent(up{job="timetravel"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: Prometheus cannot reach timekits watch
          description: >-
            The host or bdev-timetravel-watch.service is down, or no scrape job is named timetravel.

      - alert: TimetravelBroken
        expr: timetravel_broken > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: A saved store or export on {{ $labels.instance }} is not being served
          description: timekits list says why, and timekits resume tries again.

      - alert: TimetravelStoreReadOnly
        expr: max without (volume) (timetravel_read_only) == 1
        labels: {severity: critical}
        annotations:
          summary: A store on {{ $labels.instance }} is read-only
          description: Its base has failed, or it was loaded read-only. timekits status says which.

      - alert: TimetravelStoreFull
        expr: max without (volume) (timetravel_full) == 1
        labels: {severity: critical}
        annotations:
          summary: A store on {{ $labels.instance }} is full, and writes fail
          description: Release holds, delete snapshots or lower the floor.

      - alert: TimetravelStoreFilling
        expr: >-
          max without (volume) (timetravel_space_protected_bytes / timetravel_space_total_bytes)
          > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A store on {{ $labels.instance }} is {{ $value | humanizePercentage }} protected
          description: Writes fail at 100%. timekits status shows who holds the space.

      # The forecast is pessimistic just after an import or a rollback, hence the long wait.
      - alert: TimetravelStoreFullSoon
        expr: min without (volume) (timetravel_time_until_full_seconds) > 0 < 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: A store on {{ $labels.instance }} may be full within a day
          description: timekits status gives the rate of writes, and who holds the space.

      - alert: TimetravelVolumeAtQuota
        expr: timetravel_volume_at_quota == 1
        labels: {severity: critical}
        annotations:
          summary: Writes to {{ $labels.volume }} fail, as it is at its quota
          description: Raise its quota, delete its snapshots or lower its floor.

      - alert: TimetravelQuotaFilling
        expr: timetravel_volume_protected_bytes / timetravel_volume_quota_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The quota of {{ $labels.volume }} is {{ $value | humanizePercentage }} protected
          description: Its writes fail at 100%.

      - alert: TimetravelIndexMemoryLow
        expr: >-
          max without (volume) (timetravel_index_fixed_bytes / timetravel_index_limit_bytes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A store on {{ $labels.instance }} has little memory left for its index
          description: Raise its max_memory_mib.

      - alert: TimetravelHoldForgotten
        expr: max without (volume) (timetravel_holds) > 0
        for: 1d
        labels: {severity: warning}
        annotations:
          summary: A store on {{ $labels.instance }} has been on hold for a day
          description: Nothing expires while it is, so it will fill.

      - alert: TimetravelReplicationLag
        expr: timetravel_follower_lag_seconds > timetravel_follower_max_lag_seconds
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.follower }} is {{ $value | humanizeDuration }} behind {{ $labels.volume }}"
          description: The log of timekits replicate on {{ $labels.instance }} says why.

      # This one still works when the source's host is gone, or its replication has been removed.
      - alert: TimetravelReplicaStale
        expr: timetravel_replica_age_seconds > 3600
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: The replica {{ $labels.volume }} on {{ $labels.instance }} is over an hour behind
          description: See whether its source is up, and whether timekits replicate runs there.

      - alert: TimetravelPurgeRequested
        expr: timetravel_replica_purge_requests > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The source of {{ $labels.volume }} has purged data that the replica still has
          description: timekits status on {{ $labels.instance }} lists the requests.

      - alert: TimetravelMessagesUndelivered
        expr: timetravel_watch_waiting_messages > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: timekits watch on {{ $labels.instance }} cannot reach {{ $labels.destination }}
          description: The log of bdev-timetravel-watch.service says why.
