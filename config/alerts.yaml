# Prometheus alert rules. docs/runbook.md has an entry for each.
# Only the leader speaks for the cloud, so those rules look back a minute and drop `instance`:
# an alert then lasts through a change of leader.
# Reason codes go into the annotations. As labels, each change of code would end the alert and begin its wait anew.
groups:
  - name: hacontroller
    rules:
      # Where the links lead: to your own rule hacontroller:runbook:override (see docs/monitoring.md),
      # or else to the leader, a standby, a controller that is down, or this machine.
      - record: hacontroller:runbook
        expr: >-
          topk(1, hacontroller:runbook:override)
          or on () label_replace(
          topk(1, hacontroller_leader or up{job="hacontroller"} - 2), "url", "http://$1/runbook", "instance", "(.+)")
          or on () label_replace(vector(0), "url", "http://localhost:9717/runbook", "", "")

      - alert: HacontrollerAbsent
        expr: absent(hacontroller_leader)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "No controller can be scraped, so dead hosts may go unnoticed. Run: hacontroller explain Absent"
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerAbsent'
          runbook: docs/runbook.md#hacontrollerabsent

      - alert: HacontrollerNoLeader
        expr: max without (instance) (hacontroller_leader) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "No controller leads, so nothing is fenced or evacuated."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerNoLeader'
          runbook: docs/runbook.md#hacontrollernoleader

      - alert: HacontrollerDown
        expr: up{job="hacontroller"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The controller {{ $labels.instance }} cannot be scraped."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerDown'
          runbook: docs/runbook.md#hacontrollerdown

      - alert: HacontrollerLoopStuck
        expr: hacontroller_tick_age_seconds > 15
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The loop of {{ $labels.instance }} has stopped ticking."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerLoopStuck'
          runbook: docs/runbook.md#hacontrollerloopstuck

      - alert: HacontrollerEtcdTrouble
        expr: hacontroller_etcd_trouble == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} cannot use etcd."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerEtcdTrouble'
          runbook: docs/runbook.md#hacontrolleretcdtrouble

      - alert: HacontrollerEtcdFull
        expr: max without (instance) (max_over_time(hacontroller_etcd_full[1m])) == 1
        labels: {severity: critical}
        annotations:
          summary: "etcd is at its space quota, so nothing is fenced or evacuated."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerEtcdFull'
          runbook: docs/runbook.md#hacontrolleretcdfull

      - alert: HacontrollerEtcdNearlyFull
        expr: >-
          max without (instance) (max_over_time(hacontroller_etcd_quota_used_ratio[1m])) >= 0.8
          unless max without (instance) (max_over_time(hacontroller_etcd_full[1m])) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "etcd is near its space quota, and recovery stops when it is full."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerEtcdNearlyFull'
          runbook: docs/runbook.md#hacontrolleretcdnearlyfull

      - alert: HacontrollerNotReady
        expr: hacontroller_ready == 0 unless hacontroller_etcd_trouble == 1 unless hacontroller_etcd_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} runs, but could not take over."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerNotReady'
          runbook: docs/runbook.md#hacontrollernotready

      - alert: HacontrollerSettingsNotApplied
        expr: hacontroller_reload_failed + hacontroller_restart_needed > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not run on the settings in its files."
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerSettingsNotApplied'
          runbook: docs/runbook.md#hacontrollersettingsnotapplied

      - alert: HacontrollerBrakeEngaged
        expr: max without (instance) (max_over_time(hacontroller_brake_engaged[1m])) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            Too many hosts have failed, so none is powered off. [storm]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_reasons{job=%q,code="braked"}[1m]))`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerBrakeEngaged'
          runbook: docs/runbook.md#hacontrollerbrakeengaged

      - alert: HacontrollerPaused
        expr: max without (instance) (max_over_time(hacontroller_paused[1m])) == 1
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Recovery is paused, so nothing is fenced or evacuated. [paused]"
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerPaused'
          runbook: docs/runbook.md#hacontrollerpaused

      - alert: HacontrollerNotice
        expr: max without (instance) (max_over_time(hacontroller_notices[1m])) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Something that recovery relies on is broken; see hacontroller status. [notices]"
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerNotice'
          runbook: docs/runbook.md#hacontrollernotice

      - alert: HacontrollerRecordUnreadable
        expr: max without (instance) (max_over_time(hacontroller_unreadable_records[1m])) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            A record in etcd cannot be read, and its subject is not looked after. [record-unreadable]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_reasons{job=%q,code="record-unreadable"}[1m]))`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerRecordUnreadable'
          runbook: docs/runbook.md#hacontrollerrecordunreadable

      - alert: HacontrollerDecisionErrors
        expr: sum without (instance) (increase(hacontroller_decision_errors_total[15m])) > 0
        labels: {severity: critical}
        annotations:
          summary: >-
            A bug stops the decisions about some records; see hacontroller status. [bug]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_reasons{job=%q,code="bug"}[1m]))`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerDecisionErrors'
          runbook: docs/runbook.md#hacontrollerdecisionerrors

      - alert: HacontrollerHostNotFenced
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_host_alerts{state=~"suspect|fencing|unwatched|departed|maintenance"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.host }} may be dead, and is not fenced yet.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostNotFenced?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerhostnotfenced

      - alert: HacontrollerHostOutOfService
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_host_alerts{state=~"fenced|returning|quarantined"}[1m]))
          unless max without (instance, state, kind)
          (max_over_time(hacontroller_host_storage_trouble{kind="cut-off",state="fenced"}[1m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.host }} will not come back into service by itself.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostOutOfService?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerhostoutofservice

      - alert: HacontrollerHostAtRisk
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_host_alerts{state!~"suspect|fencing|unwatched|departed|maintenance|fenced|returning|quarantined"}[1m]))
          unless max without (instance, state, kind)
          (max_over_time(hacontroller_host_storage_trouble{kind="lost",state="up"}[1m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.host }} has a fault that could hold up its recovery.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostAtRisk?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerhostatrisk

      # A host that is being retired is unwatched on purpose.
      - alert: HacontrollerHostsUnwatched
        expr: >-
          max without (instance, state) (max_over_time(hacontroller_hosts{state="unwatched"}[1m])) > 0
          unless max without (instance, state) (max_over_time(hacontroller_hosts{state="unwatched"}[1m]))
          <= count without (kind, host, state) (group without (instance, code)
          (max_over_time(hacontroller_reasons{state="unwatched",code=~"forgotten|retired"}[1m])))
        for: 60m
        labels: {severity: warning}
        annotations:
          summary: >-
            Some compute hosts have no agent, and would not be recovered. [no-agent]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_reasons{job=%q,state="unwatched",code!~"forgotten|retired"}[1m]))`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostsUnwatched'
          runbook: docs/runbook.md#hacontrollerhostsunwatched

      - alert: HacontrollerHostFenced
        expr: >-
          sum without (instance, kind, state)
          (increase(hacontroller_transitions_total{kind="host",state="fenced"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: >-
            A host was fenced. [fenced]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_host_event_timestamp_seconds{job=%q,event="fenced"}[15m]) > time() - 960)`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostFenced'
          runbook: docs/runbook.md#hacontrollerhostfenced

      - alert: HacontrollerIncidentStuck
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_incident_alerts[1m]))
          unless max without (instance, state)
          (max_over_time(hacontroller_guest_alerts[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            The recovery of {{ $labels.host }} does not go on.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="incident"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerIncidentStuck?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="incident"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerincidentstuck

      - alert: HacontrollerGuestsWaiting
        expr: max without (instance, state) (max_over_time(hacontroller_guest_alerts{state="waiting"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Guests of {{ $labels.host }} are down, and wait for capacity or for a working service.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state="waiting"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerGuestsWaiting?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state="waiting"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerguestswaiting

      - alert: HacontrollerGuestsStuck
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_guest_alerts{state!~"waiting|done|failed|skipped|cancelled"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Guests of {{ $labels.host }} are held or overdue.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state!~"waiting|done|failed|skipped|cancelled"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerGuestsStuck?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state!~"waiting|done|failed|skipped|cancelled"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerguestsstuck

      - alert: HacontrollerGuestsLeftBehind
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_guest_alerts{state=~"done|failed|skipped|cancelled"}[1m]))
        labels: {severity: critical}
        annotations:
          summary: >-
            Guests of {{ $labels.host }} were not recovered, and are not tried again.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state=~"done|failed|skipped|cancelled"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerGuestsLeftBehind?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="guest",state=~"done|failed|skipped|cancelled"}[1m]))`
            $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerguestsleftbehind

      - alert: HacontrollerHostCutOff
        expr: >-
          max without (instance, state, kind)
          (max_over_time(hacontroller_host_storage_trouble{kind="cut-off",state="fenced"}[1m]))
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: >-
            {{ $labels.host }} is only cut off from Ceph, and may still run old copies of its guests.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerHostCutOff?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerhostcutoff

      - alert: HacontrollerStorageLost
        expr: >-
          max without (instance, state, kind)
          (max_over_time(hacontroller_host_storage_trouble{kind="lost",state="up"}[1m]))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            {{ $labels.host }} has lost its storage, so its guests may be frozen.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerStorageLost?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="host"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollerstoragelost

      - alert: HacontrollerCrashBrakeEngaged
        expr: max without (instance) (max_over_time(hacontroller_crash_brake_engaged[1m])) == 1
        labels: {severity: critical}
        annotations:
          summary: >-
            Many guests have crashed at once, so they are not restarted. [crash-storm]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_reasons{job=%q,code="crash-braked"}[1m]))`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerCrashBrakeEngaged'
          runbook: docs/runbook.md#hacontrollercrashbrakeengaged

      # While the crash brake pages, the guests that wait for it do not.
      - alert: HacontrollerCrashedGuestsDown
        expr: >-
          max without (instance, state)
          (max_over_time(hacontroller_crashed_guest_alerts{state!="crashed"}[1m]))
          or (max without (instance, state)
          (max_over_time(hacontroller_crashed_guest_alerts{state="crashed"}[1m]))
          unless ignoring (host)
          max without (instance) (max_over_time(hacontroller_crash_brake_engaged[1m])) == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: >-
            Guests have crashed on {{ $labels.host }}, and stay down.
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="crash"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }} [{{ .Labels.code }}]{{ end }}
          runbook_url: >-
            {{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerCrashedGuestsDown?
            {{- range printf `group by (code) (max_over_time(hacontroller_reasons{job=%q,host=%q,code!="",
            kind="crash"}[1m]))` $labels.job $labels.host | query | sortByLabel "code" }}code={{ .Labels.code }}&{{ end }}
          runbook: docs/runbook.md#hacontrollercrashedguestsdown

      - alert: HacontrollerGuestRestarted
        expr: sum without (instance) (increase(hacontroller_restarts_total[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: >-
            A guest crashed, and Nova was asked to restart it. [crashed]
            {{- with printf `group by (host)
            (max_over_time(hacontroller_host_event_timestamp_seconds{job=%q,event="guest-restarted"}[15m]) > time() - 960)`
            $labels.job | query | sortByLabel "host" }}
            Hosts:{{ range $i, $each := . }}{{ if lt $i 10 }} {{ $each.Labels.host }}{{ end }}{{ end }}
            {{- if gt (len .) 10 }} and more{{ end }}{{ end }}
          runbook_url: '{{ query "hacontroller:runbook" | first | label "url" }}/HacontrollerGuestRestarted'
          runbook: docs/runbook.md#hacontrollerguestrestarted
