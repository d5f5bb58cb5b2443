groups:
  - name: lightpath
    rules:
      # Remove this rule if you run no controller.
      - alert: LightpathHasNoLeader
        expr: absent(lightpath_controller_leads == 1)
        for: 1m
        labels: {severity: critical}
        annotations: {summary: No controller leads. Circuits stand and no new ones are made.}
      - alert: LightpathSwitchOutOfReach
        expr: lightpath_switch_reachable == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The switch {{ $labels.switch }} does not answer."}
      - alert: LightpathBookingUnmet
        expr: lightpath_warnings{code="booking_unmet"} > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: A booking has no working circuit. `lightpath circuit list` says why.}
      - alert: LightpathCircuitsFail
        expr: increase(lightpath_switch_failures_total[15m]) > 5
        labels: {severity: warning}
        annotations: {summary: "Circuits keep failing on {{ $labels.switch }}."}
      - alert: LightpathHostAbsent
        expr: lightpath_controller_hosts{state="absent"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: A host's agent is not connected. `lightpath status` names it.}
      - alert: LightpathSiteIsUnwell
        expr: lightpath_site_dropped == 1 or lightpath_site_failed == 1
        for: 2h
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.test }} to {{ $labels.site }} has dropped or fails. `lightpath campaign report` says why."}
      - alert: LightpathWarning
        expr: lightpath_warnings{code!~"paused|observing|booking_unmet|switch_unreachable"} > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} warns of {{ $labels.code }}. `lightpath doctor` there has the remedy."}
