# A Prometheus rule file. The chart makes its PrometheusRule from it.
groups:
  - name: tailmoor
    rules:
      - alert: TailmoorNoLeader
        expr: absent(tailmoor_controller_objects)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No Tailmoor controller leads, or none is scraped. Agents serve on, but no key is renewed and no grant ends.
      - alert: TailmoorHeadscaleUnusable
        expr: max by (name, type) (tailmoor_controller_condition{kind="Tailnet", type=~"ApiReachable|ApiKeyValid", status="False"})
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Tailnet {{ $labels.name }}: {{ $labels.type }} is False. Its message says why."
      - alert: TailmoorPolicyNotApplied
        expr: max by (name, type) (tailmoor_controller_condition{kind="Tailnet", type=~"PolicyRendered|PolicyApplied", status="False", reason!="DryRun"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tailnet {{ $labels.name }}: {{ $labels.type }} is False, so Headscale may enforce an earlier policy."
      - alert: TailmoorGrantOverdue
        expr: max by (name) (tailmoor_controller_condition{kind="TailnetGrant", type="Ready", reason="ExpiryPending"})
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: TailnetGrant {{ $labels.name }} has expired and is still in the policy.
      # The reason is left out, since a change of it would start the wait anew.
      - alert: TailmoorNotReady
        expr: max by (kind, namespace, name) (tailmoor_controller_condition{type="Ready", status="False", reason!~"Suspended|Expired"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} is not ready. Run: kubectl tailmoor doctor"
      - alert: TailmoorNotReconciled
        expr: max by (kind, namespace, name) (tailmoor_controller_object_current) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The controller has not acted on the last change of {{ $labels.kind }} {{ $labels.name }}. See its log.
      - alert: TailmoorKeyNotRenewed
        expr: max by (kind, namespace, name) ((tailmoor_controller_key_expiry_timestamp_seconds - time()) / tailmoor_controller_key_lifetime_seconds) < 0.25
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The key of {{ $labels.kind }} {{ $labels.name }} has under a quarter of its life left, and was due for renewal at half.
      - alert: TailmoorCertificateExpiring
        expr: max by (kind, namespace, name) (tailmoor_controller_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The certificate of {{ $labels.kind }} {{ $labels.name }} has under 7 days left.
      - alert: TailmoorNotServing
        expr: max by (kind, namespace, name) (tailmoor_ready) == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "No agent of {{ $labels.kind }} {{ $labels.name }} is ready. Run: kubectl tailmoor doctor"
      - alert: TailmoorAgentNotScraped
        expr: max by (kind, namespace, name, pod) (up{job="tailmoor-agent"}) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Pod {{ $labels.pod }} does not answer Prometheus. It is down, or the chart's metrics.scraper does not name Prometheus.
      - alert: TailmoorAgentOffline
        expr: max by (kind, namespace, name, pod) (tailmoor_control_connected) == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The Pod {{ $labels.pod }} cannot reach Headscale, and learns of no new peer or policy.
      - alert: TailmoorFileRejected
        expr: max by (kind, namespace, name, pod) (tailmoor_envelope_rejected == 1 or tailmoor_certificate_rejected == 1 or tailmoor_ca_bundle_usable == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The Pod {{ $labels.pod }} refuses its envelope, its certificate or a CA bundle. Its log says why.
      - alert: TailmoorTargetDown
        expr: max by (kind, namespace, name, target) (tailmoor_target_up) == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: No agent of {{ $labels.kind }} {{ $labels.name }} reaches its target {{ $labels.target }}.
      - alert: TailmoorHTTPErrors
        expr: |-
          (sum by (kind, namespace, name, target) (rate(tailmoor_http_requests_total{code="5xx"}[5m])) > 0.05)
            / sum by (kind, namespace, name, target) (rate(tailmoor_http_requests_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the requests to {{ $labels.target }} of {{ $labels.kind }} {{ $labels.name }} end with a 5xx status.
      - alert: TailmoorDNSErrors
        expr: |-
          (sum by (kind, namespace, name, zone) (rate(tailmoor_dns_queries_total{rcode="SERVFAIL"}[5m])) > 0.05)
            / sum by (kind, namespace, name, zone) (rate(tailmoor_dns_queries_total[5m])) > 0.05
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over 5% of the queries for {{ $labels.zone }} at {{ $labels.kind }} {{ $labels.name }} fail. Check the zone's upstreams.
      - alert: TailmoorOverloaded
        expr: sum by (kind, namespace, name, limit) (rate(tailmoor_quota_refusals_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.kind }} {{ $labels.name }} refuses new work at its limit of {{ $labels.limit }}."
