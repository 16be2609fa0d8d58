# Prometheus rules for egress-probe. They expect job="egress-probe" and a node's name as `instance`.
# Probes are compared when they share a job, a namespace, a vantage and a name.
groups:
  - name: egress-probe
    rules:
      # Each cause of a probe that has not passed for three minutes. Causes are kept that long too,
      # so that a fault which alternates between two of them still outlasts an alert's `for`.
      - record: instance_probe_code:egress_probe_failing:max
        expr: |
          max by (job, namespace, vantage, instance, probe, code) (
            max_over_time(egress_probe_cause{severity="fail"}[3m])
            and ignoring (code, severity)
            (egress_probe_success == 0 and max_over_time(egress_probe_success[3m]) == 0)
          )

      - alert: EgressProbeFailingEverywhere
        expr: |
          count by (job, namespace, vantage, probe, code) (
            instance_probe_code:egress_probe_failing:max
          )
          unless on (job, namespace, vantage, probe) egress_probe_success == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.probe }} passes on no node: {{ $labels.code }} on {{ $value }}"
          description: >-
            Look at what the nodes share: the proxy, the trust bundle or the API.
            `egress-probe status` has the evidence, and `egress-probe explain {{ $labels.code }}`
            the fix.

      - alert: EgressProbeFailingOnNode
        expr: |
          instance_probe_code:egress_probe_failing:max
          and on (job, namespace, vantage, probe) egress_probe_success == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.probe }} fails on {{ $labels.instance }}: {{ $labels.code }}"
          description: >-
            It passes on another node, so look at this one's network, clock and files.
            `egress-probe status` has the evidence, and `egress-probe explain {{ $labels.code }}`
            the fix.

      # The daemon sees every run, and a scrape only the last. The second half is for checks of
      # files and of a cluster, for which the daemon raises no path.intermittent.
      - alert: EgressProbeFlapping
        expr: |
          max by (job, namespace, vantage, instance, probe, code) (
            max_over_time(egress_probe_finding{code="path.intermittent"}[5m])
          )
          or
          max by (job, namespace, vantage, instance, probe, code) (
            max_over_time(egress_probe_cause{severity="fail"}[30m])
            and ignoring (code, severity) changes(egress_probe_success[30m]) >= 6
            unless ignoring (code, severity)
            max_over_time(egress_probe_finding{code="path.intermittent"}[30m])
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.probe }} is flapping on {{ $labels.instance }}: {{ $labels.code }}"
          description: "`egress-probe status --incidents` has each failure."

      # A run with a long deadline hangs for minutes before it fails. This ends when an alert that
      # names the cause fires.
      - alert: EgressProbeHanging
        expr: |
          count by (job, namespace, vantage, probe) (
            max_over_time(egress_probe_run_in_progress_seconds[3m])
              > egress_probe_slow_after_seconds + 30
            unless on (job, namespace, vantage, instance, probe)
            instance_probe_code:egress_probe_failing:max offset 2m
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.probe }} hangs on {{ $value }} node(s)"
          description: >-
            A run has had no result for over 30 seconds, and the workload's own calls may hang too.
            `egress-probe check` with a short --deadline names the cause sooner.

      - alert: EgressProbeWarning
        expr: |
          count by (job, namespace, vantage, probe, code) (
            egress_probe_finding{severity="warn", code!="path.intermittent"}
          )
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.probe }} warns of {{ $labels.code }} on {{ $value }} node(s)"
          description: "`egress-probe explain {{ $labels.code }}` has the fix."

      - alert: EgressProbeConfigRejected
        expr: egress_probe_config_reload_success == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "egress-probe on {{ $labels.instance }} rejected its new config"
          description: It runs the old one, and cannot start again until this is fixed. See its log.

      - alert: EgressProbeStateNotSaved
        expr: egress_probe_state_save_success == 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "egress-probe on {{ $labels.instance }} cannot write its state_dir"
          description: Probes continue, but a restart would lose the incidents. Its log says why.

  # A probe that has stopped reporting must not look like a healthy route.
  - name: egress-probe-silence
    rules:
      # The last clause keeps a node's slow clock from looking like a stall.
      - alert: EgressProbeStalled
        expr: |
          time() - egress_probe_last_run_timestamp_seconds
            > 3 * egress_probe_interval_seconds
              + 2 * (egress_probe_deadline_seconds or 0 * egress_probe_interval_seconds)
          and changes(egress_probe_last_run_timestamp_seconds[5m]) == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.probe }} has stopped running on {{ $labels.instance }}"
          description: The daemon responds, but with an old result. Restart it.

      # Remove this rule if a daemon only serves /probe.
      - alert: EgressProbeNoProbes
        expr: |
          group by (job, namespace, vantage, instance) (egress_probe_build_info)
          unless group by (job, namespace, vantage, instance) (egress_probe_interval_seconds)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "egress-probe on {{ $labels.instance }} has no probes"
          description: It checks nothing. Add probes to its config, or restore a truncated file.

      - alert: EgressProbeDown
        expr: up{job="egress-probe"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "egress-probe on {{ $labels.instance }} cannot be scraped"
          description: Check that it runs, its listen address, and any NetworkPolicy or firewall.

      - alert: EgressProbeGone
        expr: |
          group by (job, namespace, vantage) (max_over_time(up{job="egress-probe"}[120m]))
          unless group by (job, namespace, vantage) (up{job="egress-probe"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "No {{ $labels.vantage }} egress-probe is left in {{ $labels.namespace }}"
          description: >-
            The cluster-version operator removes sidecars from the operators that it manages.
            This alert ends two hours after the last scrape.

      - alert: EgressProbeAbsent
        expr: absent(up{job="egress-probe"})
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Prometheus has no egress-probe target
          description: Check the PodMonitor or the scrape config, whose job must be egress-probe.
