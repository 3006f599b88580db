# For `promtool test rules`. Each alert is silent through what is normal, then fires.
rule_files: [rules.yaml]
tests:
  - name: a missed scrape is normal, three minutes of them are not
    interval: 1m
    input_series:
      - {series: 'up{job="sidelock",namespace="shop",pod="a"}', values: 1 0 1 0x5}
      - {series: 'up{job="other",namespace="shop",pod="a"}', values: 0x8}
    alert_rule_test:
      - {alertname: SidelockDown, eval_time: 5m}
      - alertname: SidelockDown
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, job: sidelock, namespace: shop, pod: a}
            exp_annotations:
              summary: The sidecar of shop/a cannot be scraped.
              runbook: docs/operate.md#sidelockdown

  - name: one burst of failed calls is normal, and so are busy locks
    interval: 1m
    input_series:
      - {series: 'sidelock_requests_total{namespace="shop",reason="STORE_UNAVAILABLE"}', values: 0 9x8 10+1x10}
      - {series: 'sidelock_requests_total{namespace="shop",reason="LOCK_BUSY"}', values: 0+50x20}
    alert_rule_test:
      - {alertname: SidelockStoreUnavailable, eval_time: 4m}
      - alertname: SidelockStoreUnavailable
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: Calls in shop keep failing because etcd does not answer.
              runbook: docs/operate.md#sidelockstoreunavailable

  - name: an idle sidecar's margin of zero is normal, and so is one dip
    interval: 1m
    input_series:
      - {series: 'sidelock_lease_margin_seconds{namespace="shop",pod="a"}', values: 0 0 -1 1 -1 -2}
    alert_rule_test:
      - {alertname: SidelockLeaseMarginNegative, eval_time: 1m}
      - {alertname: SidelockLeaseMarginNegative, eval_time: 2m}
      - alertname: SidelockLeaseMarginNegative
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: a}
            exp_annotations:
              summary: Holds of shop/a are being cut short.
              runbook: docs/operate.md#sidelockleasemarginnegative

  - name: a hold that its app let expire is normal, and one loss to etcd is not
    interval: 1m
    input_series:
      - {series: 'sidelock_losses_total{namespace="shop",pod="a",reason="expired"}', values: 0+5x20}
      - {series: 'sidelock_losses_total{namespace="shop",pod="a",reason="unconfirmed"}', values: 0x4 1x15}
    alert_rule_test:
      - {alertname: SidelockHoldsLost, eval_time: 4m}
      - alertname: SidelockHoldsLost
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: a, reason: unconfirmed}
            exp_annotations:
              summary: "shop/a lost a lock: unconfirmed."
              runbook: docs/operate.md#sidelockholdslost
      - {alertname: SidelockHoldsLost, eval_time: 20m}

  - name: one restore seen by two sidecars is one alert
    interval: 1m
    input_series:
      - {series: 'sidelock_etcd_restores_total{namespace="shop",pod="a"}', values: 0 0 1}
      - {series: 'sidelock_etcd_restores_total{namespace="shop",pod="b"}', values: 0 0 1}
    alert_rule_test:
      - {alertname: SidelockEtcdRestored, eval_time: 1m}
      - alertname: SidelockEtcdRestored
        eval_time: 2m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: etcd was restored or replaced, which ended the holds in shop.
              runbook: docs/operate.md#sidelocketcdrestored

  - name: each kind of etcd error raises only its own alert
    interval: 1m
    input_series:
      - {series: 'sidelock_etcd_errors_total{namespace="shop",kind="unavailable"}', values: 0+1x20}
      - {series: 'sidelock_etcd_errors_total{namespace="shop",kind="quota"}', values: 0x5 1x14}
      - {series: 'sidelock_etcd_errors_total{namespace="shop",kind="refused"}', values: 0 1x8 2+1x10}
    alert_rule_test:
      - {alertname: SidelockEtcdFull, eval_time: 5m}
      - {alertname: SidelockEtcdRefusing, eval_time: 4m}
      - alertname: SidelockEtcdFull
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: etcd's quota is full, so shop gets no new locks.
              runbook: docs/operate.md#sidelocketcdfull
      - alertname: SidelockEtcdRefusing
        eval_time: 14m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop}
            exp_annotations:
              summary: etcd keeps refusing the requests of sidecars in shop.
              runbook: docs/operate.md#sidelocketcdrefusing

  - name: one slow request in a thousand is normal, one in ten is not
    interval: 1m
    input_series:
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="fast",le="0.1"}', values: 0+999x20}
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="fast",le="1"}', values: 0+1000x20}
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="fast",le="+Inf"}', values: 0+1000x20}
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="shop",le="0.1"}', values: 0+900x20}
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="shop",le="1"}', values: 0+1000x20}
      - {series: 'sidelock_etcd_request_seconds_bucket{namespace="shop",le="+Inf"}', values: 0+1000x20}
    alert_rule_test:
      - {alertname: SidelockEtcdSlow, eval_time: 9m}
      - alertname: SidelockEtcdSlow
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop}
            exp_annotations:
              summary: One etcd request in a hundred from shop takes over 500 ms.
              runbook: docs/operate.md#sidelocketcdslow

  - name: a queue that drains is normal, one that stays long is not
    interval: 1m
    input_series:
      - {series: 'sidelock_longest_queue{namespace="shop",pod="a"}', values: 500x10 3 101x15}
    alert_rule_test:
      - {alertname: SidelockQueueLong, eval_time: 16m}
      - alertname: SidelockQueueLong
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: a}
            exp_annotations:
              summary: Over 100 calls are queued for one lock on shop/a.
              runbook: docs/operate.md#sidelockqueuelong

  - name: a deadlock that a timeout ends is normal, one that lasts is not
    interval: 1m
    input_series:
      - {series: 'sidelock_open_deadlocks{namespace="shop",pod="a"}', values: 0 1 0 1 1}
    alert_rule_test:
      - {alertname: SidelockDeadlock, eval_time: 1m}
      - alertname: SidelockDeadlock
        eval_time: 4m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: a}
            exp_annotations:
              summary: A call on shop/a is in a deadlock.
              runbook: docs/operate.md#sidelockdeadlock

  - name: a wait of ten minutes is normal, one of sixteen is not
    interval: 1m
    input_series:
      - {series: 'sidelock_oldest_wait_seconds{namespace="shop",pod="a"}', values: 0+60x16}
    alert_rule_test:
      - {alertname: SidelockWaitLong, eval_time: 10m}
      - alertname: SidelockWaitLong
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, pod: a}
            exp_annotations:
              summary: A call on shop/a has waited for over 15 minutes.
              runbook: docs/operate.md#sidelockwaitlong

  - name: two limits during a rollout are normal, and afterwards they are not
    interval: 1m
    input_series:
      - {series: 'sidelock_limit_conflicts_total{namespace="shop",pod="a"}', values: 0+1x5 5x14 6+1x20}
    alert_rule_test:
      - {alertname: SidelockLimitsDisagree, eval_time: 18m}
      - alertname: SidelockLimitsDisagree
        eval_time: 40m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop}
            exp_annotations:
              summary: Callers in shop keep disagreeing on a semaphore's limit.
              runbook: docs/operate.md#sidelocklimitsdisagree

  - name: a call without a token is never normal, not even the first
    interval: 1m
    input_series:
      - {series: 'sidelock_requests_total{namespace="shop",pod="a",reason="NO_TOKEN"}', values: _x5 1x15}
      - {series: 'sidelock_requests_total{namespace="shop",pod="a",reason="LOCK_BUSY"}', values: 0+50x15}
      - {series: 'sidelock_requests_total{namespace="shop",pod="b",reason="NO_TOKEN"}', values: 1x19 2}
    alert_rule_test:
      - alertname: SidelockNoToken
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: a}
            exp_annotations:
              summary: Calls on shop/a fail for want of a fencing token.
              runbook: docs/operate.md#sidelocknotoken
          - exp_labels: {severity: critical, namespace: shop, pod: b}
            exp_annotations:
              summary: Calls on shop/b fail for want of a fencing token.
              runbook: docs/operate.md#sidelocknotoken
      - {alertname: SidelockNoToken, eval_time: 17m}
      - alertname: SidelockNoToken
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, pod: b}
            exp_annotations:
              summary: Calls on shop/b fail for want of a fencing token.
              runbook: docs/operate.md#sidelocknotoken

  # Both have 30 days left after ten minutes, and the client's is renewed soon after.
  - name: a certificate that is renewed at 30 days is normal, one that is not is announced
    interval: 1m
    input_series:
      - {series: 'sidelock_certificate_expiry_timestamp_seconds{namespace="shop",pod="a",certificate="client"}', values: 2592600x15 7776000x60}
      - {series: 'sidelock_certificate_expiry_timestamp_seconds{namespace="shop",pod="a",certificate="etcd"}', values: 2592600x75}
    alert_rule_test:
      - {alertname: SidelockCertificateExpiring, eval_time: 65m}
      - alertname: SidelockCertificateExpiring
        eval_time: 75m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: shop, certificate: etcd}
            exp_annotations:
              summary: The etcd certificate of sidecars in shop has under 30 days left.
              runbook: docs/operate.md#sidelockcertificateexpiring

  - name: a member's restart is normal, its absence is not, and nor is silence from all
    interval: 1m
    input_series:
      - {series: 'up{job="sidelock-etcd",namespace="locks",pod="etcd-0"}', values: 1x20 0x5}
      - {series: 'up{job="sidelock-etcd",namespace="locks",pod="etcd-1"}', values: 1x20 0x5}
      - {series: 'etcd_server_has_leader{job="sidelock-etcd",namespace="locks",pod="etcd-0"}', values: 1x20 stale}
      - {series: 'etcd_server_has_leader{job="sidelock-etcd",namespace="locks",pod="etcd-1"}', values: 1x20 stale}
      - {series: 'etcd_server_has_leader{job="sidelock-etcd",namespace="locks",pod="etcd-2"}', values: 1 0 0 1 1 stale}
      - {series: 'etcd_server_has_leader{job="other",namespace="kube-system",pod="etcd"}', values: 1x25}
    alert_rule_test:
      - {alertname: SidelockEtcdMemberDown, eval_time: 12m}
      - {alertname: SidelockEtcdNoQuorum, eval_time: 16m}
      - alertname: SidelockEtcdMemberDown
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: locks}
            exp_annotations:
              summary: etcd in locks has two members left, and cannot spare another.
              runbook: docs/operate.md#sidelocketcdmemberdown
      - alertname: SidelockEtcdNoQuorum
        eval_time: 23m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: locks}
            exp_annotations:
              summary: etcd in locks has no quorum, so nobody gets a lock.
              runbook: docs/operate.md#sidelocketcdnoquorum

  - name: half of the quota is normal, nine tenths are not
    interval: 1m
    input_series:
      - {series: 'etcd_mvcc_db_total_size_in_bytes{job="sidelock-etcd",namespace="locks",pod="etcd-0"}', values: 50 90}
      - {series: 'etcd_server_quota_backend_bytes{job="sidelock-etcd",namespace="locks",pod="etcd-0"}', values: 100 100}
    alert_rule_test:
      - {alertname: SidelockEtcdFilling, eval_time: 0m}
      - alertname: SidelockEtcdFilling
        eval_time: 1m
        exp_alerts:
          - exp_labels: {severity: warning, namespace: locks}
            exp_annotations:
              summary: etcd in locks has used over 80% of its quota.
              runbook: docs/operate.md#sidelocketcdfilling
