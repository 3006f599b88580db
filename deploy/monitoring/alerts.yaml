# `spec` is a plain Prometheus rule file, for those without the operator.
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: sidelock
spec:
  groups:
    - name: sidelock
      rules:
        - alert: SidelockDown
          expr: up{job="sidelock"} == 0
          for: 3m
          labels: {severity: warning}
          annotations:
            summary: "The sidecar of {{ $labels.namespace }}/{{ $labels.pod }} cannot be scraped."
            runbook: docs/operate.md#sidelockdown

        - alert: SidelockStoreUnavailable
          expr: sum by (namespace) (increase(sidelock_requests_total{reason="STORE_UNAVAILABLE"}[2m])) > 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: "Calls in {{ $labels.namespace }} keep failing because etcd does not answer."
            runbook: docs/operate.md#sidelockstoreunavailable

        - alert: SidelockLeaseMarginNegative
          expr: sidelock_lease_margin_seconds < 0
          for: 1m
          labels: {severity: warning}
          annotations:
            summary: "Holds of {{ $labels.namespace }}/{{ $labels.pod }} are being cut short."
            runbook: docs/operate.md#sidelockleasemarginnegative

        # `restored` has its own alert, and the other reasons are the app's doing.
        - alert: SidelockHoldsLost
          expr: >-
            sum by (namespace, pod, reason) (
              increase(sidelock_losses_total{reason=~"unconfirmed|lease_gone|key_removed|taken_over"}[10m])
            ) > 0
          labels: {severity: warning}
          annotations:
            summary: "{{ $labels.namespace }}/{{ $labels.pod }} lost a lock: {{ $labels.reason }}."
            runbook: docs/operate.md#sidelockholdslost

        - alert: SidelockEtcdRestored
          expr: sum by (namespace) (increase(sidelock_etcd_restores_total[1h])) > 0
          labels: {severity: critical}
          annotations:
            summary: "etcd was restored or replaced, which ended the holds in {{ $labels.namespace }}."
            runbook: docs/operate.md#sidelocketcdrestored

        - alert: SidelockEtcdFull
          expr: sum by (namespace) (increase(sidelock_etcd_errors_total{kind="quota"}[5m])) > 0
          labels: {severity: critical}
          annotations:
            summary: "etcd's quota is full, so {{ $labels.namespace }} gets no new locks."
            runbook: docs/operate.md#sidelocketcdfull

        - alert: SidelockEtcdRefusing
          expr: sum by (namespace) (increase(sidelock_etcd_errors_total{kind="refused"}[2m])) > 0
          for: 3m
          labels: {severity: critical}
          annotations:
            summary: "etcd keeps refusing the requests of sidecars in {{ $labels.namespace }}."
            runbook: docs/operate.md#sidelocketcdrefusing

        - alert: SidelockEtcdSlow
          expr: >-
            histogram_quantile(0.99,
              sum by (namespace, le) (rate(sidelock_etcd_request_seconds_bucket[5m]))
            ) > 0.5
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "One etcd request in a hundred from {{ $labels.namespace }} takes over 500 ms."
            runbook: docs/operate.md#sidelocketcdslow

        - alert: SidelockQueueLong
          expr: sidelock_longest_queue > 100
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Over 100 calls are queued for one lock on {{ $labels.namespace }}/{{ $labels.pod }}."
            runbook: docs/operate.md#sidelockqueuelong

        # One that ends within a minute has met a `wait` or a `max_hold`. The log still names it.
        - alert: SidelockDeadlock
          expr: sidelock_open_deadlocks > 0
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "A call on {{ $labels.namespace }}/{{ $labels.pod }} is in a deadlock."
            runbook: docs/operate.md#sidelockdeadlock

        - alert: SidelockWaitLong
          expr: sidelock_oldest_wait_seconds > 900
          labels: {severity: warning}
          annotations:
            summary: "A call on {{ $labels.namespace }}/{{ $labels.pod }} has waited for over 15 minutes."
            runbook: docs/operate.md#sidelockwaitlong

        - alert: SidelockLimitsDisagree
          expr: sum by (namespace) (increase(sidelock_limit_conflicts_total[5m])) > 0
          for: 15m
          labels: {severity: warning}
          annotations:
            summary: "Callers in {{ $labels.namespace }} keep disagreeing on a semaphore's limit."
            runbook: docs/operate.md#sidelocklimitsdisagree

        # The series starts at its first failure, which `increase` would miss.
        - alert: SidelockNoToken
          expr: >-
            sum by (namespace, pod) (
              sidelock_requests_total{reason="NO_TOKEN"}
              unless sidelock_requests_total{reason="NO_TOKEN"} == sidelock_requests_total{reason="NO_TOKEN"} offset 10m
            )
          labels: {severity: critical}
          annotations:
            summary: "Calls on {{ $labels.namespace }}/{{ $labels.pod }} fail for want of a fencing token."
            runbook: docs/operate.md#sidelocknotoken

        # The hour leaves time for a renewal that is due at 30 days, as cert-manager's is by default.
        - alert: SidelockCertificateExpiring
          expr: >-
            min by (namespace, certificate) (sidelock_certificate_expiry_timestamp_seconds) - time()
            < 30 * 86400
          for: 1h
          labels: {severity: warning}
          annotations:
            summary: "The {{ $labels.certificate }} certificate of sidecars in {{ $labels.namespace }} has under 30 days left."
            runbook: docs/operate.md#sidelockcertificateexpiring

        # The rest read the three members of deploy/etcd. `0 * up` counts those that do not answer.
        - alert: SidelockEtcdMemberDown
          expr: sum by (namespace) (etcd_server_has_leader{job="sidelock-etcd"} or 0 * up{job="sidelock-etcd"}) == 2
          for: 10m
          labels: {severity: warning}
          annotations:
            summary: "etcd in {{ $labels.namespace }} has two members left, and cannot spare another."
            runbook: docs/operate.md#sidelocketcdmemberdown

        - alert: SidelockEtcdNoQuorum
          expr: sum by (namespace) (etcd_server_has_leader{job="sidelock-etcd"} or 0 * up{job="sidelock-etcd"}) < 2
          for: 1m
          labels: {severity: critical}
          annotations:
            summary: "etcd in {{ $labels.namespace }} has no quorum, so nobody gets a lock."
            runbook: docs/operate.md#sidelocketcdnoquorum

        - alert: SidelockEtcdFilling
          expr: >-
            max by (namespace) (
              etcd_mvcc_db_total_size_in_bytes{job="sidelock-etcd"}
              / etcd_server_quota_backend_bytes{job="sidelock-etcd"}
            ) > 0.8
          labels: {severity: warning}
          annotations:
            summary: "etcd in {{ $labels.namespace }} has used over 80% of its quota."
            runbook: docs/operate.md#sidelocketcdfilling
