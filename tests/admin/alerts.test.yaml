# For `promtool test rules`. Each case lists every alert that fires, so it also shows that the others do not.
rule_files: [../../charts/weir/monitoring/alerts.yaml]
tests:
  - name: a threshold stays armed, and another only briefly
    interval: 1m
    input_series:
      - {series: 'weir_destination_threshold_armed{destination="orders", measure="messages"}', values: 1x20}
      - {series: 'weir_destination_threshold_armed{destination="brief", measure="bytes"}', values: 1x5 0x15}
      - {series: 'weir_broker_threshold_armed{measure="bytes"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirThresholdArmed", alertstate="firing", severity="warning", destination="orders", measure="messages"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirThresholdArmed", alertstate="firing", severity="warning", measure="bytes"}'}
  - name: a quota passes 90%, and one of zero is closed on purpose
    interval: 1m
    input_series:
      - {series: 'weir_quota_used{quota="team", measure="messages"}', values: 90x5 91x5}
      - {series: 'weir_quota_maximum{quota="team", measure="messages"}', values: 100x11}
      - {series: 'weir_quota_used{quota="shut", measure="messages"}', values: 5x11}
      - {series: 'weir_quota_maximum{quota="shut", measure="messages"}', values: 0x11}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirQuotaNearlyFull", alertstate="firing", severity="critical", quota="team", measure="messages"}'}
  - name: each measure is compared with its own maximum
    interval: 1m
    input_series:
      - {series: 'weir_destination_messages{destination="orders"}', values: 10x5}
      - {series: 'weir_destination_bytes{destination="orders"}', values: 950x5}
      - {series: 'weir_destination_maximum{destination="orders", measure="messages"}', values: 100x5}
      - {series: 'weir_destination_maximum{destination="orders", measure="bytes"}', values: 1000x5}
      - {series: 'weir_destination_messages{destination="latest"}', values: 100x5}
      - {series: 'weir_destination_maximum{destination="latest", measure="messages"}', values: 100x5}
      - {series: 'weir_destination_overflowed_total{destination="latest"}', values: 0x5}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirDestinationNearlyFull", alertstate="firing", severity="critical", destination="orders", measure="bytes"}'}
  - name: a pattern passes 90% of its addresses
    interval: 1m
    input_series:
      - {series: 'weir_destination_on_demand{destination="reply.*"}', values: 90x5 91x5}
      - {series: 'weir_destination_on_demand_maximum{destination="reply.*"}', values: 100x11}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 9m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirPatternNearlyFull", alertstate="firing", severity="critical", destination="reply.*"}'}
  - name: a message grows old, but not in an error destination or under a delay
    interval: 1m
    input_series:
      - {series: 'weir_destination_oldest_message_age_seconds{destination="orders"}', values: 3000+60x30}
      - {series: 'weir_destination_oldest_message_age_seconds{destination="failed"}', values: 3000+60x30}
      - {series: 'weir_destination_oldest_message_age_seconds{destination="later"}', values: 3000+60x30}
      - {series: 'weir_destination_error_origins{destination="orders"}', values: 0x30}
      - {series: 'weir_destination_error_origins{destination="failed"}', values: 1x30}
      - {series: 'weir_destination_messages_by_state{destination="later", state="delayed"}', values: 1x30}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 10m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirOldestMessageTooOld", alertstate="firing", severity="warning", destination="orders"}'}
  - name: messages are ready and nobody consumes
    interval: 1m
    input_series:
      - {series: 'weir_destination_messages_by_state{destination="orders", state="visible"}', values: 5x20}
      - {series: 'weir_destination_consumers{destination="orders"}', values: 0x20}
      - {series: 'weir_destination_messages_by_state{destination="served", state="visible"}', values: 5x20}
      - {series: 'weir_destination_consumers{destination="served"}', values: 1x20}
      - {series: 'weir_destination_messages_by_state{destination="idle", state="visible"}', values: 0x20}
      - {series: 'weir_destination_consumers{destination="idle"}', values: 0x20}
      - {series: 'weir_destination_messages_by_state{destination="failed", state="visible"}', values: 5x20}
      - {series: 'weir_destination_consumers{destination="failed"}', values: 0x20}
      - {series: 'weir_destination_error_origins{destination="failed"}', values: 1x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirNoConsumer", alertstate="firing", severity="warning", destination="orders", state="visible"}'}
  - name: a consumer on another member counts, and one on another broker does not
    interval: 1m
    input_series:
      - {series: 'weir_destination_messages_by_state{broker="a", member="0", destination="orders", state="visible"}', values: 5x20}
      - {series: 'weir_destination_consumers{broker="a", member="0", destination="orders"}', values: 0x20}
      - {series: 'weir_destination_consumers{broker="a", member="1", destination="orders"}', values: 1x20}
      - {series: 'weir_destination_messages_by_state{broker="b", member="0", destination="orders", state="visible"}', values: 5x20}
      - {series: 'weir_destination_consumers{broker="b", member="0", destination="orders"}', values: 0x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirNoConsumer", alertstate="firing", severity="warning", broker="b", member="0", destination="orders", state="visible"}'}
  - name: an error destination grows, and an ordinary queue may
    interval: 1m
    input_series:
      - {series: 'weir_destination_messages{destination="failed"}', values: 7x20 8x20}
      - {series: 'weir_destination_error_origins{destination="failed"}', values: 1x41}
      - {series: 'weir_destination_messages{destination="orders"}', values: 0+5x41}
      - {series: 'weir_destination_error_origins{destination="orders"}', values: 0x41}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 20m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 24m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirErrorQueueGrowing", alertstate="firing", severity="warning", destination="failed"}'}
  - name: messages are held
    interval: 1m
    input_series:
      - {series: 'weir_destination_messages_by_state{destination="orders", state="redelivery_count_exceeded"}', values: 1x10}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirMessagesHeld", alertstate="firing", severity="warning", destination="orders", state="redelivery_count_exceeded"}'}
  - name: one broker's branch stays prepared, and another's are each ended in time
    interval: 1m
    input_series:
      - {series: 'weir_xa_oldest_prepared_age_seconds{broker="stuck"}', values: 0+60x10}
      - {series: 'weir_xa_oldest_prepared_age_seconds{broker="busy"}', values: 1x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 5m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirBranchInDoubt", alertstate="firing", severity="critical", broker="stuck"}'}
  - name: one bridge keeps retrying, one is degraded and one is stopped on purpose
    interval: 1m
    input_series:
      - {series: 'weir_bridge_state{bridge="out", state="Retrying"}', values: 1 0 1 0 1 0 1 0}
      - {series: 'weir_bridge_state{bridge="out", state="Connecting"}', values: 0 1 0 1 0 1 0 1}
      - {series: 'weir_bridge_state{bridge="off", state="Stopped"}', values: 1x7}
      - {series: 'weir_bridge_state{bridge="weak", state="Running"}', values: 1x7}
      - {series: 'weir_bridge_degraded{bridge="weak"}', values: 1x7}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirBridgeDown", alertstate="firing", severity="critical", bridge="out"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirBridgeDegraded", alertstate="firing", severity="warning", bridge="weak"}'}
  - name: one listener stops itself, and one is stopped on purpose
    interval: 1m
    input_series:
      - {series: 'weir_listener_state{listener="hook", state="Halted"}', values: 1x7}
      - {series: 'weir_listener_state{listener="off", state="Stopped"}', values: 1x7}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirListenerStopped", alertstate="firing", severity="critical", listener="hook"}'}
  - name: one endpoint fails with changing answers, and another only now and then
    interval: 1m
    input_series:
      - {series: 'weir_listener_state{namespace="shop", broker="main", listener="hook", state="BackingOff"}', values: 1x7}
      - {series: 'weir_listener_failing{namespace="shop", broker="main", listener="hook", answer="500"}', values: 1 stale 1 stale 1 stale 1 stale}
      - {series: 'weir_listener_failing{namespace="shop", broker="main", listener="hook", answer="none"}', values: _ 1 stale 1 stale 1 stale 1}
      - {series: 'weir_listener_state{namespace="shop", broker="main", listener="flaky", state="BackingOff"}', values: 1 1 1 stale 1 1 1 1}
      - {series: 'weir_listener_failing{namespace="shop", broker="main", listener="flaky", answer="400"}', values: 1 1 1 stale 1 1 1 1}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 6m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirListenerFailing", alertstate="firing", severity="critical", namespace="shop", broker="main", listener="hook"}'}
    alert_rule_test:
      - alertname: WeirListenerFailing
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, namespace: shop, broker: main, listener: hook}
            exp_annotations:
              summary: The endpoint of Listener hook accepts no message. Its last answer was 500.
              runbook: |
                `weir listeners` names the message and the answer. The alert ends when a delivery succeeds, or the listener is stopped.
                Fix the endpoint. If it refuses only that message, set started to false, `weir move` the message, and start it again.
  - name: one subscription that is left behind grows, and another stays empty
    interval: 1m
    input_series:
      - {series: 'weir_retained_subscription_messages{destination="prices", client="weir-listener:shop/hook"}', values: 1+1x20}
      - {series: 'weir_retained_subscription_messages{destination="quiet", client="weir-listener:shop/old"}', values: 0x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 16m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirSubscriptionRetained", alertstate="firing", severity="warning", destination="prices", client="weir-listener:shop/hook"}'}
  - name: a store is replaced, until somebody acknowledges it
    interval: 1m
    input_series:
      - {series: 'weir_store_replaced{broker="main"}', values: 0 1x5 0x5}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 0m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 1m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirStoreReplaced", alertstate="firing", severity="critical", broker="main"}'}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 8m, exp_samples: []}
  - name: the operator changes its leader, and later dies
    interval: 1m
    input_series:
      - {series: 'weir_build_info{broker="main"}', values: 1x30}
      - {series: 'weir_operator_leader{pod="a"}', values: 1 1 stale}
      - {series: 'weir_operator_leader{pod="b"}', values: 0x3 1x10 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 13m, exp_samples: []}
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 24m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 26m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirOperatorDown", alertstate="firing", severity="warning"}'}
  - name: one disk is low, one fills fast and one is steady
    interval: 1m
    input_series:
      - {series: 'weir_store_free_bytes{broker="low"}', values: 100x30}
      - {series: 'weir_store_volume_bytes{broker="low"}', values: 1000x30}
      - {series: 'weir_store_free_bytes{broker="fast"}', values: 490-3x30}
      - {series: 'weir_store_volume_bytes{broker="fast"}', values: 1000x30}
      - {series: 'weir_store_free_bytes{broker="steady"}', values: 400x30}
      - {series: 'weir_store_volume_bytes{broker="steady"}', values: 1000x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 20m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirDiskFilling", alertstate="firing", severity="warning", broker="low"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirDiskFilling", alertstate="firing", severity="warning", broker="fast"}'}
  - name: a broker fails
    interval: 1m
    input_series:
      - {series: 'weir_store_full{broker="main"}', values: 0 1x10}
      - {series: 'weir_store_damaged_files{broker="main"}', values: 0 1x10}
      - {series: 'weir_operator_broker_up{broker="main"}', values: 1 0x10}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 0m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 7m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirDiskFull", alertstate="firing", severity="critical", broker="main"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirStoreDamaged", alertstate="firing", severity="critical", broker="main"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirBrokerDown", alertstate="firing", severity="critical", broker="main"}'}
  - name: one member loses its majority, another only fails over, and a third has one pod cut off
    interval: 30s
    input_series:
      - {series: 'weir_replica_has_leader{broker="main", member="0", pod="a"}', values: 1 0x10}
      - {series: 'weir_replica_has_leader{broker="main", member="1", pod="b"}', values: 1 0 1x9}
      - {series: 'weir_replica_has_leader{broker="main", member="2", pod="c"}', values: 0x11}
      - {series: 'weir_replica_has_leader{broker="main", member="2", pod="d"}', values: 1x11}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 1m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 3m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirNoLeader", alertstate="firing", severity="critical", broker="main", member="0"}'}
  - name: a voter stays behind through a change of leader, and a follower's count means nothing
    interval: 1m
    input_series:
      - {series: 'weir_replica_is_leader{member="0", pod="a"}', values: 1x5 0x15}
      - {series: 'weir_replica_voters{member="0", pod="a"}', values: 3x21}
      - {series: 'weir_replica_voters_in_sync{member="0", pod="a"}', values: 2x5 0x15}
      - {series: 'weir_replica_is_leader{member="0", pod="b"}', values: 0x5 1x15}
      - {series: 'weir_replica_voters{member="0", pod="b"}', values: 3x21}
      - {series: 'weir_replica_voters_in_sync{member="0", pod="b"}', values: 0x5 2x15}
      - {series: 'weir_replica_is_leader{member="1", pod="c"}', values: 0x21}
      - {series: 'weir_replica_voters{member="1", pod="c"}', values: 3x21}
      - {series: 'weir_replica_voters_in_sync{member="1", pod="c"}', values: 0x21}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 9m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirVotersOutOfSync", alertstate="firing", severity="warning", member="0"}'}
  - name: new replicas run and never get their votes
    interval: 1m
    input_series:
      - {series: 'weir_replica_is_leader{member="0", pod="a"}', values: 1x12}
      - {series: 'weir_replica_voters{member="0", pod="a"}', values: 1x12}
      - {series: 'weir_replica_voters_in_sync{member="0", pod="a"}', values: 1x12}
      - {series: 'weir_replica_is_leader{member="0", pod="b"}', values: 0x12}
      - {series: 'weir_replica_is_leader{member="1", pod="c"}', values: 1x12}
      - {series: 'weir_replica_voters{member="1", pod="c"}', values: 1x12}
      - {series: 'weir_replica_voters_in_sync{member="1", pod="c"}', values: 1x12}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirVotersOutOfSync", alertstate="firing", severity="warning", member="0"}'}
  - name: the summary and the runbook are filled in
    interval: 1m
    input_series:
      - {series: 'weir_quota_used{quota="team", measure="bytes"}', values: 95x5}
      - {series: 'weir_quota_maximum{quota="team", measure="bytes"}', values: 100x5}
    alert_rule_test:
      - alertname: WeirQuotaNearlyFull
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, quota: team, measure: bytes}
            exp_annotations:
              summary: MessageQuota team has used 95% of its bytes.
              runbook: |
                At 100% sends are refused. Find the destination that fills it with `weir destinations`, and ask `weir why ADDRESS`.
                To gain time, raise the quota with `kubectl edit wmq NAME`. That takes effect at once.
  - name: backups fail for a day, and another broker's fail once
    interval: 1m
    input_series:
      - {series: 'weir_backup_failing{broker="main"}', values: 1x20}
      - {series: 'weir_backup_age_seconds{broker="main"}', values: 93000+60x20}
      - {series: 'weir_backup_failing{broker="brief"}', values: 1x2 0x18}
      - {series: 'weir_backup_age_seconds{broker="brief"}', values: 0+60x20}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 4m, exp_samples: []}
      - expr: ALERTS{alertstate="firing"}
        eval_time: 12m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirBackupFailing", alertstate="firing", severity="warning", broker="main"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirBackupOld", alertstate="firing", severity="critical", broker="main"}'}
  - name: one standby lags, one has no whole copy, one keeps up, and a former primary has not rejoined
    interval: 1m
    input_series:
      - {series: 'weir_standby_lag_seconds{broker="slow"}', values: 70x20}
      - {series: 'weir_standby_following{broker="slow"}', values: 1x20}
      - {series: 'weir_standby_following{broker="new"}', values: 0x20}
      - {series: 'weir_standby_lag_seconds{broker="close"}', values: 2x20}
      - {series: 'weir_standby_following{broker="close"}', values: 1x20}
      - {series: 'weir_standby_unshared_messages{broker="close"}', values: 3x20}
      - {series: 'weir_site_role{broker="close", role="Superseded"}', values: 0x20}
      - {series: 'weir_site_role{broker="old", role="Superseded"}', values: 1x20}
      - {series: 'weir_former_primary_unreachable{broker="promoted"}', values: 1x20}
      - {series: 'weir_oidc_failing{broker="old"}', values: 1x20}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 11m
        exp_samples:
          - {value: 1, labels: 'ALERTS{alertname="WeirStandbyBehind", alertstate="firing", severity="critical", broker="slow"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirStandbyBehind", alertstate="firing", severity="critical", broker="new"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirUnsharedMessages", alertstate="firing", severity="warning", broker="close"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirSiteSuperseded", alertstate="firing", severity="critical", broker="old"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirProviderUnreachable", alertstate="firing", severity="warning", broker="old"}'}
          - {value: 1, labels: 'ALERTS{alertname="WeirFormerPrimaryUnreachable", alertstate="firing", severity="warning", broker="promoted"}'}
