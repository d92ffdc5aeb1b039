# For promtool test rules. Each case has series that must fire, and others that must not.
rule_files: [../../../../deploy/chart/monitoring/alerts.yaml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'tailmoor_controller_objects{kind="Tailnet"}', values: 1x10 stale}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: []}
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TailmoorNoLeader"}', value: 1}

  - interval: 1m
    input_series:
      - {series: 'tailmoor_controller_objects{kind="Tailnet"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="Tailnet", name="down", type="ApiReachable", status="False", reason="Unreachable"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="Tailnet", name="fine", type="ApiKeyValid", status="True", reason="Valid"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="Tailnet", name="refused", type="PolicyApplied", status="False", reason="PolicyRejected"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="Tailnet", name="fine", type="PolicyApplied", status="False", reason="DryRun"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="TailnetGrant", name="overdue", type="Ready", status="False", reason="ExpiryPending"}', values: _x14 1x6}
      - {series: 'tailmoor_controller_condition{kind="TailnetGrant", name="fine", type="Ready", status="False", reason="Expired"}', values: 1x20}
      - {series: 'tailmoor_controller_condition{kind="TailnetGateway", name="fine", type="Ready", status="False", reason="Suspended"}', values: 1x20}
      # A change of reason does not start the wait anew, and a short spell is no alarm.
      - {series: 'tailmoor_controller_condition{kind="TailnetIngress", namespace="a", name="unready", type="Ready", status="False", reason="Starting"}', values: 1x14 stale}
      - {series: 'tailmoor_controller_condition{kind="TailnetIngress", namespace="a", name="unready", type="Ready", status="False", reason="Joining"}', values: _x15 1x5}
      - {series: 'tailmoor_controller_condition{kind="TailnetIngress", namespace="a", name="fine", type="Ready", status="False", reason="Starting"}', values: _x15 1x5}
      - {series: 'tailmoor_controller_object_current{kind="TailnetSite", name="stuck"}', values: 0x20}
      - {series: 'tailmoor_controller_object_current{kind="TailnetSite", name="fine"}', values: 0x15 1x5}
      # It is 1200 s. The key that lasts an hour has 40 minutes left, and the one that lasts 30 days a day.
      - {series: 'tailmoor_controller_key_expiry_timestamp_seconds{kind="Tailnet", name="fine"}', values: 3600x20}
      - {series: 'tailmoor_controller_key_lifetime_seconds{kind="Tailnet", name="fine"}', values: 3600x20}
      - {series: 'tailmoor_controller_key_expiry_timestamp_seconds{kind="Tailnet", name="old"}', values: 87600x20}
      - {series: 'tailmoor_controller_key_lifetime_seconds{kind="Tailnet", name="old"}', values: 2592000x20}
      - {series: 'tailmoor_controller_certificate_expiry_timestamp_seconds{kind="TailnetIngress", namespace="a", name="old"}', values: 518400x20}
      - {series: 'tailmoor_controller_certificate_expiry_timestamp_seconds{kind="TailnetIngress", namespace="a", name="fine"}', values: 691200x20}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TailmoorHeadscaleUnusable", name="down"}', value: 1}
          - {labels: '{alertname="TailmoorPolicyNotApplied", name="refused"}', value: 1}
          - {labels: '{alertname="TailmoorGrantOverdue", name="overdue"}', value: 1}
          - {labels: '{alertname="TailmoorNotReady", name="unready"}', value: 1}
          - {labels: '{alertname="TailmoorNotReconciled", name="stuck"}', value: 1}
          - {labels: '{alertname="TailmoorKeyNotRenewed", name="old"}', value: 1}
          - {labels: '{alertname="TailmoorCertificateExpiring", name="old"}', value: 1}
    alert_rule_test:
      - alertname: TailmoorNotReady
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, kind: TailnetIngress, namespace: a, name: unready}
            exp_annotations: {summary: "TailnetIngress unready is not ready. Run: kubectl tailmoor doctor"}

  - interval: 1m
    input_series:
      - {series: 'tailmoor_controller_objects{kind="Tailnet"}', values: 1x20}
      - {series: 'tailmoor_ready{name="out", pod="1"}', values: 0x20}
      - {series: 'tailmoor_ready{name="fine", pod="1"}', values: 0x20}
      - {series: 'tailmoor_ready{name="fine", pod="2"}', values: 1x20}
      - {series: 'up{job="tailmoor-agent", name="silent"}', values: 0x20}
      - {series: 'up{job="tailmoor-agent", name="fine"}', values: 1x20}
      - {series: 'up{job="another", name="fine"}', values: 0x20}
      - {series: 'tailmoor_control_connected{name="offline"}', values: 0x20}
      - {series: 'tailmoor_control_connected{name="fine"}', values: 1x15 0x5}
      - {series: 'tailmoor_envelope_rejected{name="envelope"}', values: 1x20}
      - {series: 'tailmoor_envelope_rejected{name="certificate"}', values: 0x20}
      - {series: 'tailmoor_certificate_rejected{name="certificate"}', values: 1x20}
      - {series: 'tailmoor_ca_bundle_usable{name="bundle", target="web"}', values: 0x20}
      - {series: 'tailmoor_ca_bundle_usable{name="fine", target="web"}', values: 1x20}
      - {series: 'tailmoor_target_up{name="cut-off", target="db"}', values: 0x20}
      - {series: 'tailmoor_target_up{name="fine", target="db"}', values: 1x20}
      # 10% fail; 1% fail; all of one request a minute fail.
      - {series: 'tailmoor_http_requests_total{name="failing", target="web", code="2xx"}', values: 0+540x20}
      - {series: 'tailmoor_http_requests_total{name="failing", target="web", code="5xx"}', values: 0+60x20}
      - {series: 'tailmoor_http_requests_total{name="fine", target="web", code="2xx"}', values: 0+5940x20}
      - {series: 'tailmoor_http_requests_total{name="fine", target="web", code="5xx"}', values: 0+60x20}
      - {series: 'tailmoor_http_requests_total{name="fine", target="idle", code="5xx"}', values: 0+1x20}
      - {series: 'tailmoor_dns_queries_total{name="failing", zone="lan", rcode="NOERROR"}', values: 0+540x20}
      - {series: 'tailmoor_dns_queries_total{name="failing", zone="lan", rcode="SERVFAIL"}', values: 0+60x20}
      - {series: 'tailmoor_dns_queries_total{name="fine", zone="lan", rcode="NXDOMAIN"}', values: 0+600x20}
      - {series: 'tailmoor_quota_refusals_total{name="full", limit="memory"}', values: 0+5x20}
      - {series: 'tailmoor_quota_refusals_total{name="fine", limit="share"}', values: 0x12 9x8}
    promql_expr_test:
      - expr: count by (alertname, name) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{alertname="TailmoorNotServing", name="out"}', value: 1}
          - {labels: '{alertname="TailmoorAgentNotScraped", name="silent"}', value: 1}
          - {labels: '{alertname="TailmoorAgentOffline", name="offline"}', value: 1}
          - {labels: '{alertname="TailmoorFileRejected", name="envelope"}', value: 1}
          - {labels: '{alertname="TailmoorFileRejected", name="certificate"}', value: 1}
          - {labels: '{alertname="TailmoorFileRejected", name="bundle"}', value: 1}
          - {labels: '{alertname="TailmoorTargetDown", name="cut-off"}', value: 1}
          - {labels: '{alertname="TailmoorHTTPErrors", name="failing"}', value: 1}
          - {labels: '{alertname="TailmoorDNSErrors", name="failing"}', value: 1}
          - {labels: '{alertname="TailmoorOverloaded", name="full"}', value: 1}
