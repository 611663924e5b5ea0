# promtool test rules alerts-test.yaml
# In each story all is well for five minutes, and then it is not.
# These stories have no hacontroller_reasons, as with an older controller. test_alert_links.py has the codes.
rule_files: [../../config/alerts.yaml]
evaluation_interval: 30s
tests:
  - interval: 30s
    input_series:
      - series: 'hacontroller_leader{job="hacontroller",instance="ha1"}'
        values: 1x9 stale
    alert_rule_test:
      - {alertname: HacontrollerAbsent, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerAbsent
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: "No controller can be scraped, so dead hosts may go unnoticed. Run: hacontroller explain Absent"
              runbook_url: http://localhost:9717/runbook/HacontrollerAbsent
              runbook: docs/runbook.md#hacontrollerabsent

  - interval: 30s
    input_series:
      - series: 'hacontroller_leader{job="hacontroller",instance="ha1"}'
        values: 1x9 0x8
    alert_rule_test:
      - {alertname: HacontrollerNoLeader, eval_time: 5m, exp_alerts: []}
      - alertname: HacontrollerNoLeader
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: No controller leads, so nothing is fenced or evacuated.
              runbook_url: http://ha1/runbook/HacontrollerNoLeader
              runbook: docs/runbook.md#hacontrollernoleader

  - interval: 30s
    input_series:
      - series: 'up{job="hacontroller",instance="ha1"}'
        values: 1x9 0x16
    alert_rule_test:
      - {alertname: HacontrollerDown, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerDown
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, instance: ha1}
            exp_annotations:
              summary: The controller ha1 cannot be scraped.
              runbook_url: http://ha1/runbook/HacontrollerDown
              runbook: docs/runbook.md#hacontrollerdown

  - interval: 30s
    input_series:
      - series: 'hacontroller_tick_age_seconds{job="hacontroller",instance="ha1"}'
        values: 0x9 60x8
    alert_rule_test:
      - {alertname: HacontrollerLoopStuck, eval_time: 5m, exp_alerts: []}
      - alertname: HacontrollerLoopStuck
        eval_time: 7m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, instance: ha1}
            exp_annotations:
              summary: The loop of ha1 has stopped ticking.
              runbook_url: http://localhost:9717/runbook/HacontrollerLoopStuck
              runbook: docs/runbook.md#hacontrollerloopstuck

  - interval: 30s
    input_series:
      - series: 'hacontroller_etcd_trouble{job="hacontroller",instance="ha1"}'
        values: 0x9 1x10
    alert_rule_test:
      - {alertname: HacontrollerEtcdTrouble, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerEtcdTrouble
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, instance: ha1}
            exp_annotations:
              summary: ha1 cannot use etcd.
              runbook_url: http://localhost:9717/runbook/HacontrollerEtcdTrouble
              runbook: docs/runbook.md#hacontrolleretcdtrouble

  - interval: 30s
    input_series:
      - series: 'hacontroller_ready{job="hacontroller",instance="ha1"}'
        values: 1x9 0x16
    alert_rule_test:
      - {alertname: HacontrollerNotReady, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerNotReady
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, instance: ha1}
            exp_annotations:
              summary: ha1 runs, but could not take over.
              runbook_url: http://localhost:9717/runbook/HacontrollerNotReady
              runbook: docs/runbook.md#hacontrollernotready

  - interval: 30s
    input_series:
      - series: 'hacontroller_reload_failed{job="hacontroller",instance="ha1"}'
        values: 0x9 1x16
      - series: 'hacontroller_restart_needed{job="hacontroller",instance="ha1"}'
        values: 0x30
    alert_rule_test:
      - {alertname: HacontrollerSettingsNotApplied, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerSettingsNotApplied
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, instance: ha1}
            exp_annotations:
              summary: ha1 does not run on the settings in its files.
              runbook_url: http://localhost:9717/runbook/HacontrollerSettingsNotApplied
              runbook: docs/runbook.md#hacontrollersettingsnotapplied

  - interval: 30s
    input_series:
      - series: 'hacontroller_brake_engaged{job="hacontroller",instance="ha1"}'
        values: 0x9 1x6
    alert_rule_test:
      - {alertname: HacontrollerBrakeEngaged, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerBrakeEngaged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: Too many hosts have failed, so none is powered off. [storm]
              runbook_url: http://localhost:9717/runbook/HacontrollerBrakeEngaged
              runbook: docs/runbook.md#hacontrollerbrakeengaged

  - interval: 30s
    input_series:
      - series: 'hacontroller_paused{job="hacontroller",instance="ha1"}'
        values: 0x9 1x66
    alert_rule_test:
      - {alertname: HacontrollerPaused, eval_time: 34m, exp_alerts: []}
      - alertname: HacontrollerPaused
        eval_time: 36m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller}
            exp_annotations:
              summary: Recovery is paused, so nothing is fenced or evacuated. [paused]
              runbook_url: http://localhost:9717/runbook/HacontrollerPaused
              runbook: docs/runbook.md#hacontrollerpaused

  - interval: 30s
    input_series:
      - series: 'hacontroller_notices{job="hacontroller",instance="ha1"}'
        values: 0x9 1x16
    alert_rule_test:
      - {alertname: HacontrollerNotice, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerNotice
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: Something that recovery relies on is broken; see hacontroller status. [notices]
              runbook_url: http://localhost:9717/runbook/HacontrollerNotice
              runbook: docs/runbook.md#hacontrollernotice

  - interval: 30s
    input_series:
      - series: 'hacontroller_unreadable_records{job="hacontroller",instance="ha1"}'
        values: 0x9 1x6
    alert_rule_test:
      - {alertname: HacontrollerRecordUnreadable, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerRecordUnreadable
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: A record in etcd cannot be read, and its subject is not looked after. [record-unreadable]
              runbook_url: http://localhost:9717/runbook/HacontrollerRecordUnreadable
              runbook: docs/runbook.md#hacontrollerrecordunreadable

  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="compute1",state="suspect",job="hacontroller",instance="ha1"}'
        values: _x10 1x10
    alert_rule_test:
      - {alertname: HacontrollerHostNotFenced, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerHostNotFenced
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: compute1 may be dead, and is not fenced yet.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostNotFenced?
              runbook: docs/runbook.md#hacontrollerhostnotfenced

  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="compute1",state="quarantined",job="hacontroller",instance="ha1"}'
        values: _x10 1x16
    alert_rule_test:
      - {alertname: HacontrollerHostOutOfService, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerHostOutOfService
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, host: compute1}
            exp_annotations:
              summary: compute1 will not come back into service by itself.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostOutOfService?
              runbook: docs/runbook.md#hacontrollerhostoutofservice

  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="compute1",state="up",job="hacontroller",instance="ha1"}'
        values: _x10 1x36
    alert_rule_test:
      - {alertname: HacontrollerHostAtRisk, eval_time: 19m, exp_alerts: []}
      - alertname: HacontrollerHostAtRisk
        eval_time: 21m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, host: compute1}
            exp_annotations:
              summary: compute1 has a fault that could hold up its recovery.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostAtRisk?
              runbook: docs/runbook.md#hacontrollerhostatrisk

  - interval: 30s
    input_series:
      - series: 'hacontroller_hosts{state="unwatched",job="hacontroller",instance="ha1"}'
        values: 0x9 1x126
    alert_rule_test:
      - {alertname: HacontrollerHostsUnwatched, eval_time: 64m, exp_alerts: []}
      - alertname: HacontrollerHostsUnwatched
        eval_time: 66m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller}
            exp_annotations:
              summary: Some compute hosts have no agent, and would not be recovered. [no-agent]
              runbook_url: http://localhost:9717/runbook/HacontrollerHostsUnwatched
              runbook: docs/runbook.md#hacontrollerhostsunwatched

  # Two hosts are being retired, which is no cause for an alert. After 70 minutes a third has no agent.
  - interval: 30s
    input_series:
      - series: 'hacontroller_hosts{state="unwatched",job="hacontroller",instance="ha1"}'
        values: 2x139 3x130
      - series: 'hacontroller_reasons{kind="host",host="old1",state="unwatched",code="forgotten",job="hacontroller",instance="ha1"}'
        values: 1x270
      - series: 'hacontroller_reasons{kind="host",host="old2",state="unwatched",code="retired",job="hacontroller",instance="ha1"}'
        values: 1x270
      - series: 'hacontroller_reasons{kind="host",host="new",state="unwatched",code="no-agent",job="hacontroller",instance="ha1"}'
        values: _x140 1x130
    alert_rule_test:
      - {alertname: HacontrollerHostsUnwatched, eval_time: 69m, exp_alerts: []}
      - alertname: HacontrollerHostsUnwatched
        eval_time: 132m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller}
            exp_annotations:
              summary: "Some compute hosts have no agent, and would not be recovered. [no-agent] Hosts: new"
              runbook_url: http://localhost:9717/runbook/HacontrollerHostsUnwatched
              runbook: docs/runbook.md#hacontrollerhostsunwatched

  - interval: 30s
    input_series:
      - series: 'hacontroller_transitions_total{kind="host",state="fenced",job="hacontroller",instance="ha1"}'
        values: 0x9 1x6
    alert_rule_test:
      - {alertname: HacontrollerHostFenced, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerHostFenced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, job: hacontroller}
            exp_annotations:
              summary: A host was fenced. [fenced]
              runbook_url: http://localhost:9717/runbook/HacontrollerHostFenced
              runbook: docs/runbook.md#hacontrollerhostfenced

  - interval: 30s
    input_series:
      - series: 'hacontroller_incident_alerts{host="compute1",state="recovering",job="hacontroller",instance="ha1"}'
        values: _x10 1x10
    alert_rule_test:
      - {alertname: HacontrollerIncidentStuck, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerIncidentStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: The recovery of compute1 does not go on.
              runbook_url: http://localhost:9717/runbook/HacontrollerIncidentStuck?
              runbook: docs/runbook.md#hacontrollerincidentstuck

  - interval: 30s
    input_series:
      - series: 'hacontroller_guest_alerts{host="compute1",state="waiting",job="hacontroller",instance="ha1"}'
        values: _x10 1x10
    alert_rule_test:
      - {alertname: HacontrollerGuestsWaiting, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerGuestsWaiting
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: Guests of compute1 are down, and wait for capacity or for a working service.
              runbook_url: http://localhost:9717/runbook/HacontrollerGuestsWaiting?
              runbook: docs/runbook.md#hacontrollerguestswaiting

  - interval: 30s
    input_series:
      - series: 'hacontroller_guest_alerts{host="compute1",state="stalled",job="hacontroller",instance="ha1"}'
        values: _x10 1x10
    alert_rule_test:
      - {alertname: HacontrollerGuestsStuck, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerGuestsStuck
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: Guests of compute1 are held or overdue.
              runbook_url: http://localhost:9717/runbook/HacontrollerGuestsStuck?
              runbook: docs/runbook.md#hacontrollerguestsstuck

  - interval: 30s
    input_series:
      - series: 'hacontroller_guest_alerts{host="compute1",state="failed",job="hacontroller",instance="ha1"}'
        values: _x10 1x6
    alert_rule_test:
      - {alertname: HacontrollerGuestsLeftBehind, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerGuestsLeftBehind
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: Guests of compute1 were not recovered, and are not tried again.
              runbook_url: http://localhost:9717/runbook/HacontrollerGuestsLeftBehind?
              runbook: docs/runbook.md#hacontrollerguestsleftbehind

  # The leader changes, and so does the host's state. It stays one alert, until the trouble ends.
  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="compute1",state="suspect",job="hacontroller",instance="ha1"}'
        values: 1x9 stale
      - series: 'hacontroller_host_alerts{host="compute1",state="fencing",job="hacontroller",instance="ha2"}'
        values: _x11 1x4 stale
    alert_rule_test:
      - alertname: HacontrollerHostNotFenced
        eval_time: 5m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: compute1 may be dead, and is not fenced yet.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostNotFenced?
              runbook: docs/runbook.md#hacontrollerhostnotfenced
      - alertname: HacontrollerHostNotFenced
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: compute1}
            exp_annotations:
              summary: compute1 may be dead, and is not fenced yet.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostNotFenced?
              runbook: docs/runbook.md#hacontrollerhostnotfenced
      - {alertname: HacontrollerHostNotFenced, eval_time: 10m, exp_alerts: []}

  # A standby is no cause for alarm, and guests that are left behind page once, not twice.
  - interval: 30s
    input_series:
      - series: 'hacontroller_leader{job="hacontroller",instance="ha1"}'
        values: 1x20
      - series: 'hacontroller_leader{job="hacontroller",instance="ha2"}'
        values: 0x20
      - series: 'hacontroller_incident_alerts{host="compute1",state="failed",job="hacontroller",instance="ha1"}'
        values: 1x20
      - series: 'hacontroller_guest_alerts{host="compute1",state="failed",job="hacontroller",instance="ha1"}'
        values: 1x20
    alert_rule_test:
      - {alertname: HacontrollerNoLeader, eval_time: 9m, exp_alerts: []}
      - {alertname: HacontrollerIncidentStuck, eval_time: 9m, exp_alerts: []}

  # etcd fills up. Once it is full, that is the only alert.
  - interval: 30s
    input_series:
      - series: 'hacontroller_etcd_quota_used_ratio{job="hacontroller",instance="ha1"}'
        values: 0.79x9 0.8x19 1x20
      - series: 'hacontroller_etcd_full{job="hacontroller",instance="ha1"}'
        values: 0x29 1x20
      - series: 'hacontroller_ready{job="hacontroller",instance="ha1"}'
        values: 1x29 0x20
    alert_rule_test:
      - {alertname: HacontrollerEtcdNearlyFull, eval_time: 9m, exp_alerts: []}
      - alertname: HacontrollerEtcdNearlyFull
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller}
            exp_annotations:
              summary: etcd is near its space quota, and recovery stops when it is full.
              runbook_url: http://localhost:9717/runbook/HacontrollerEtcdNearlyFull
              runbook: docs/runbook.md#hacontrolleretcdnearlyfull
      - {alertname: HacontrollerEtcdFull, eval_time: 14m, exp_alerts: []}
      - alertname: HacontrollerEtcdFull
        eval_time: 15m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: etcd is at its space quota, so nothing is fenced or evacuated.
              runbook_url: http://localhost:9717/runbook/HacontrollerEtcdFull
              runbook: docs/runbook.md#hacontrolleretcdfull
      - {alertname: HacontrollerEtcdNearlyFull, eval_time: 24m, exp_alerts: []}
      - {alertname: HacontrollerNotReady, eval_time: 24m, exp_alerts: []}

  - interval: 30s
    input_series:
      - series: 'hacontroller_decision_errors_total{kind="guest",job="hacontroller",instance="ha1"}'
        values: 0x9 1x40
      - series: 'hacontroller_decision_errors_total{kind="host",job="hacontroller",instance="ha1"}'
        values: 0x50
    alert_rule_test:
      - {alertname: HacontrollerDecisionErrors, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerDecisionErrors
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, kind: guest}
            exp_annotations:
              summary: A bug stops the decisions about some records; see hacontroller status. [bug]
              runbook_url: http://localhost:9717/runbook/HacontrollerDecisionErrors
              runbook: docs/runbook.md#hacontrollerdecisionerrors
      - {alertname: HacontrollerDecisionErrors, eval_time: 22m, exp_alerts: []}

  # Guests that went down with a host in maintenance, and guests that a reboot may have stopped.
  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="c1",state="maintenance",job="hacontroller",instance="ha1"}'
        values: 1x40
      - series: 'hacontroller_guest_alerts{host="c2",state="done",job="hacontroller",instance="ha1"}'
        values: 1x40
    alert_rule_test:
      - alertname: HacontrollerHostNotFenced
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: c1}
            exp_annotations:
              summary: c1 may be dead, and is not fenced yet.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostNotFenced?
              runbook: docs/runbook.md#hacontrollerhostnotfenced
      - alertname: HacontrollerGuestsLeftBehind
        eval_time: 3m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: c2}
            exp_annotations:
              summary: Guests of c2 were not recovered, and are not tried again.
              runbook_url: http://localhost:9717/runbook/HacontrollerGuestsLeftBehind?
              runbook: docs/runbook.md#hacontrollerguestsleftbehind

  # A host is only cut off, and has one alert. Once it is off, it is out of service like any other.
  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="c1",state="fenced",job="hacontroller",instance="ha1"}'
        values: _x10 1x60
      - series: 'hacontroller_host_storage_trouble{host="c1",state="fenced",kind="cut-off",job="hacontroller",instance="ha1"}'
        values: _x10 1x20 stale
      - series: 'hacontroller_host_storage_trouble{host="c1",state="fenced",kind="blocklisted",job="hacontroller",instance="ha1"}'
        values: _x10 1x60
    alert_rule_test:
      - {alertname: HacontrollerHostCutOff, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerHostCutOff
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, host: c1}
            exp_annotations:
              summary: c1 is only cut off from Ceph, and may still run old copies of its guests.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostCutOff?
              runbook: docs/runbook.md#hacontrollerhostcutoff
      - {alertname: HacontrollerHostOutOfService, eval_time: 14m, exp_alerts: []}
      - {alertname: HacontrollerHostCutOff, eval_time: 25m, exp_alerts: []}
      - alertname: HacontrollerHostOutOfService
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, job: hacontroller, host: c1}
            exp_annotations:
              summary: c1 will not come back into service by itself.
              runbook_url: http://localhost:9717/runbook/HacontrollerHostOutOfService?
              runbook: docs/runbook.md#hacontrollerhostoutofservice

  # Two hosts have lost their storage. The one that was fenced for it has no frozen guests.
  - interval: 30s
    input_series:
      - series: 'hacontroller_host_alerts{host="c1",state="up",job="hacontroller",instance="ha1"}'
        values: _x10 1x60
      - series: 'hacontroller_host_storage_trouble{host="c1",state="up",kind="lost",job="hacontroller",instance="ha1"}'
        values: _x10 1x60
      - series: 'hacontroller_host_storage_trouble{host="c2",state="fenced",kind="lost",job="hacontroller",instance="ha1"}'
        values: _x10 1x60
    alert_rule_test:
      - {alertname: HacontrollerStorageLost, eval_time: 6m, exp_alerts: []}
      - alertname: HacontrollerStorageLost
        eval_time: 8m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: c1}
            exp_annotations:
              summary: c1 has lost its storage, so its guests may be frozen.
              runbook_url: http://localhost:9717/runbook/HacontrollerStorageLost?
              runbook: docs/runbook.md#hacontrollerstoragelost
      - {alertname: HacontrollerHostAtRisk, eval_time: 25m, exp_alerts: []}

  # The crash brake holds the guests of c1, and a guest of c2 was given up. Then the brake is released.
  - interval: 30s
    input_series:
      - series: 'hacontroller_crash_brake_engaged{job="hacontroller",instance="ha1"}'
        values: 0x9 1x20 0x20
      - series: 'hacontroller_crashed_guest_alerts{host="c1",state="crashed",job="hacontroller",instance="ha1"}'
        values: _x10 6x40
      - series: 'hacontroller_crashed_guest_alerts{host="c2",state="failed",job="hacontroller",instance="ha1"}'
        values: _x10 1x40
    alert_rule_test:
      - {alertname: HacontrollerCrashBrakeEngaged, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerCrashBrakeEngaged
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller}
            exp_annotations:
              summary: Many guests have crashed at once, so they are not restarted. [crash-storm]
              runbook_url: http://localhost:9717/runbook/HacontrollerCrashBrakeEngaged
              runbook: docs/runbook.md#hacontrollercrashbrakeengaged
      - alertname: HacontrollerCrashedGuestsDown
        eval_time: 10m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: c2}
            exp_annotations:
              summary: Guests have crashed on c2, and stay down.
              runbook_url: http://localhost:9717/runbook/HacontrollerCrashedGuestsDown?
              runbook: docs/runbook.md#hacontrollercrashedguestsdown
      - {alertname: HacontrollerCrashBrakeEngaged, eval_time: 20m, exp_alerts: []}
      - alertname: HacontrollerCrashedGuestsDown
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, job: hacontroller, host: c1}
            exp_annotations:
              summary: Guests have crashed on c1, and stay down.
              runbook_url: http://localhost:9717/runbook/HacontrollerCrashedGuestsDown?
              runbook: docs/runbook.md#hacontrollercrashedguestsdown
          - exp_labels: {severity: critical, job: hacontroller, host: c2}
            exp_annotations:
              summary: Guests have crashed on c2, and stay down.
              runbook_url: http://localhost:9717/runbook/HacontrollerCrashedGuestsDown?
              runbook: docs/runbook.md#hacontrollercrashedguestsdown

  # A restart is news for 15 minutes.
  - interval: 30s
    input_series:
      - series: 'hacontroller_restarts_total{job="hacontroller",instance="ha1"}'
        values: 0x9 1x40
    alert_rule_test:
      - {alertname: HacontrollerGuestRestarted, eval_time: 4m, exp_alerts: []}
      - alertname: HacontrollerGuestRestarted
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: info, job: hacontroller}
            exp_annotations:
              summary: A guest crashed, and Nova was asked to restart it. [crashed]
              runbook_url: http://localhost:9717/runbook/HacontrollerGuestRestarted
              runbook: docs/runbook.md#hacontrollerguestrestarted
      - {alertname: HacontrollerGuestRestarted, eval_time: 22m, exp_alerts: []}
