# promtool test rules deploy/monitoring/alerts.test.yaml
# A sample is a minute. Reading ALERTS shows all that fires, so each case also shows what does not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: one node fails, then recovers
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_success{instance="a", probe="iam"}
        values: 1x30
      - series: egress_probe_success{instance="b", probe="iam"}
        values: 1x4 0x14 1x10
      - series: egress_probe_cause{instance="b", probe="iam", code="dns.timeout", severity="fail"}
        values: _x5 1x14 stale
    promql_expr_test:
      - expr: &firing 'group without (alertstate, job) (ALERTS{alertstate="firing"})'
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="EgressProbeFailingOnNode", severity="warning", instance="b", probe="iam", code="dns.timeout"}'
            value: 1
      - expr: *firing
        eval_time: 20m
        exp_samples: []
    alert_rule_test:
      - alertname: EgressProbeFailingOnNode
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: warning, instance: b, probe: iam, code: dns.timeout}
            exp_annotations:
              summary: "iam fails on b: dns.timeout"
              description: >-
                It passes on another node, so look at this one's network, clock and files.
                `egress-probe status` has the evidence, and `egress-probe explain dns.timeout`
                the fix.

  - name: all nodes fail and recover a minute apart, which is one alert
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_success{instance="a", probe="iam"}
        values: 1x4 0x14 1x10
      - series: egress_probe_success{instance="b", probe="iam"}
        values: 1x5 0x14 1x9
      - series: egress_probe_cause{instance="a", probe="iam", code="proxy.no_http2", severity="fail"}
        values: _x5 1x14 stale
      - series: egress_probe_cause{instance="b", probe="iam", code="proxy.no_http2", severity="fail"}
        values: _x6 1x14 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="EgressProbeFailingEverywhere", severity="critical", probe="iam", code="proxy.no_http2"}'
            value: 1
      - expr: *firing
        eval_time: 20m
        exp_samples: []
    alert_rule_test:
      - alertname: EgressProbeFailingEverywhere
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, probe: iam, code: proxy.no_http2}
            exp_annotations:
              summary: "iam passes on no node: proxy.no_http2 on 2"
              description: >-
                Look at what the nodes share: the proxy, the trust bundle or the API.
                `egress-probe status` has the evidence, and `egress-probe explain proxy.no_http2`
                the fix.

  - name: the host network is not compared with the pod network
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_success{instance="a", probe="iam", vantage="pod-network"}
        values: 0x20
      - series: egress_probe_success{instance="a", probe="iam", vantage="host-network"}
        values: 1x20
      - series: egress_probe_cause{instance="a", probe="iam", code="tcp.timeout", severity="fail", vantage="pod-network"}
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="EgressProbeFailingEverywhere", severity="critical", probe="iam", code="tcp.timeout", vantage="pod-network"}'
            value: 1

  - name: a fault that alternates between two causes still fires
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_success{instance="a", probe="iam"}
        values: 0x10
      - series: egress_probe_cause{instance="a", probe="iam", code="proxy.refused", severity="fail"}
        values: 1 stale 1 stale 1 stale 1 stale 1 stale
      - series: egress_probe_cause{instance="a", probe="iam", code="proxy.stalled", severity="fail"}
        values: _ 1 stale 1 stale 1 stale 1 stale 1 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples:
          - labels: '{alertname="EgressProbeFailingEverywhere", severity="critical", probe="iam", code="proxy.refused"}'
            value: 1
          - labels: '{alertname="EgressProbeFailingEverywhere", severity="critical", probe="iam", code="proxy.stalled"}'
            value: 1

  - name: one short failure does not fire, and three are flapping
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_success{instance="a", probe="iam"}
        values: 1 0 0 1x6 0 1 0 1x40
      - series: egress_probe_cause{instance="a", probe="iam", code="tls.reset", severity="fail"}
        values: _ 1 1 stale _x6 1 stale 1 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 13m
        exp_samples:
          - labels: '{alertname="EgressProbeFlapping", severity="warning", instance="a", probe="iam", code="tls.reset"}'
            value: 1
      - expr: *firing
        eval_time: 45m
        exp_samples: []

  - name: failures that no scrape sees are flapping, and that is one alert
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x90
      - series: egress_probe_success{instance="a", probe="unseen"}
        values: 1x90
      - series: egress_probe_finding{instance="a", probe="unseen", code="path.intermittent", severity="warn"}
        values: _x5 1x45 stale
      - series: egress_probe_success{instance="a", probe="seen"}
        values: 1x30 0 1 0 1 0 1x55
      - series: egress_probe_cause{instance="a", probe="seen", code="tls.reset", severity="fail"}
        values: _x31 1 stale 1 stale 1 stale
      - series: egress_probe_finding{instance="a", probe="seen", code="path.intermittent", severity="warn"}
        values: _x35 1x10 stale
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: []
      - expr: *firing
        eval_time: 45m
        exp_samples:
          - labels: '{alertname="EgressProbeFlapping", severity="warning", instance="a", probe="unseen", code="path.intermittent"}'
            value: 1
          - labels: '{alertname="EgressProbeFlapping", severity="warning", instance="a", probe="seen", code="path.intermittent"}'
            value: 1
      - expr: *firing
        eval_time: 57m
        exp_samples: []

  - name: a run that hangs fires until its cause does, and one that may take long never
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_run_in_progress_seconds{instance="a", probe="iam"}
        values: 0 0 20 80 15 75 10 70 5 65 0 60 115 55 110
      - series: egress_probe_slow_after_seconds{instance="a", probe="iam"}
        values: 5x20
      - series: egress_probe_success{instance="a", probe="iam"}
        values: 1x3 0x20
      - series: egress_probe_cause{instance="a", probe="iam", code="proxy.stalled", severity="fail"}
        values: _x4 1x20
      - series: egress_probe_run_in_progress_seconds{instance="a", probe="download"}
        values: 80x20
      - series: egress_probe_slow_after_seconds{instance="a", probe="download"}
        values: 300x20
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples: []
      - expr: *firing
        eval_time: 3m
        exp_samples: &hanging
          - labels: '{alertname="EgressProbeHanging", severity="warning", probe="iam"}'
            value: 1
      - expr: *firing
        eval_time: 6m
        exp_samples: *hanging
      - expr: *firing
        eval_time: 9m
        exp_samples:
          - labels: '{alertname="EgressProbeFailingEverywhere", severity="critical", probe="iam", code="proxy.stalled"}'
            value: 1

  - name: a state folder that cannot be written
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_state_save_success{instance="a"}
        values: 1 0x30
    promql_expr_test:
      - expr: *firing
        eval_time: 15m
        exp_samples: []
      - expr: *firing
        eval_time: 16m
        exp_samples:
          - labels: '{alertname="EgressProbeStateNotSaved", severity="warning", instance="a"}'
            value: 1

  - name: a warning that lasts fires, and information never does
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_finding{instance="a", probe="iam", code="cert.expires_soon", severity="warn"}
        values: 1x40
      - series: egress_probe_finding{instance="a", probe="iam", code="cert.not_strict", severity="info"}
        values: 1x40
    promql_expr_test:
      - expr: *firing
        eval_time: 29m
        exp_samples: []
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - labels: '{alertname="EgressProbeWarning", severity="warning", probe="iam", code="cert.expires_soon"}'
            value: 1

  - name: a rejected config
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_config_reload_success{instance="a"}
        values: 1 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - labels: '{alertname="EgressProbeConfigRejected", severity="warning", instance="a"}'
            value: 1

  - name: a stalled probe, but neither a rare one nor one on a slow clock
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_last_run_timestamp_seconds{probe="stalled"}
        values: 0+60x5 300x20
      - series: egress_probe_interval_seconds{probe="stalled"}
        values: 30x30
      - series: egress_probe_deadline_seconds{probe="stalled"}
        values: 10x30
      - series: egress_probe_last_run_timestamp_seconds{probe="stalled-file"}
        values: 0+60x5 300x20
      - series: egress_probe_interval_seconds{probe="stalled-file"}
        values: 30x30
      - series: egress_probe_last_run_timestamp_seconds{probe="hourly"}
        values: 0x30
      - series: egress_probe_interval_seconds{probe="hourly"}
        values: 3600x30
      - series: egress_probe_last_run_timestamp_seconds{probe="slow-clock"}
        values: -3600+60x30
      - series: egress_probe_interval_seconds{probe="slow-clock"}
        values: 30x30
    promql_expr_test:
      - expr: *firing
        eval_time: 8m
        exp_samples: []
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - labels: '{alertname="EgressProbeStalled", severity="warning", probe="stalled"}'
            value: 1
          - labels: '{alertname="EgressProbeStalled", severity="warning", probe="stalled-file"}'
            value: 1

  - name: a daemon with no probes
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: egress_probe_build_info{instance="a", version="1"}
        values: 1x20
      - series: egress_probe_interval_seconds{instance="a", probe="iam"}
        values: 30x20
      - series: egress_probe_build_info{instance="b", version="1"}
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="EgressProbeNoProbes", severity="warning", instance="b"}'
            value: 1

  - name: a daemon that cannot be scraped
    interval: 1m
    input_series:
      - series: up{job="egress-probe", instance="a"}
        values: 1x60
      - series: up{job="egress-probe", instance="b"}
        values: 1 0x10
    promql_expr_test:
      - expr: *firing
        eval_time: 5m
        exp_samples: []
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - labels: '{alertname="EgressProbeDown", severity="warning", instance="b"}'
            value: 1

  - name: a sidecar that was removed, but not a pod that was replaced
    interval: 1m
    input_series:
      - series: up{job="egress-probe", namespace="cco", vantage="sidecar"}
        values: 1x4 stale
      - series: up{job="egress-probe", namespace="cco", vantage="companion", pod="old"}
        values: 1x4 stale
      - series: up{job="egress-probe", namespace="cco", vantage="companion", pod="new"}
        values: _x7 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 14m
        exp_samples: []
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - labels: '{alertname="EgressProbeGone", severity="warning", namespace="cco", vantage="sidecar"}'
            value: 1

  - name: no daemon was ever found
    interval: 1m
    input_series:
      - series: up{job="other"}
        values: 1x20
    promql_expr_test:
      - expr: *firing
        eval_time: 9m
        exp_samples: []
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - labels: '{alertname="EgressProbeAbsent", severity="warning"}'
            value: 1
