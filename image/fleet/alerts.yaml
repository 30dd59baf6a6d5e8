# Alerts on the reports of Keelson's devices.
#
# A heartbeat is rarer than the five minutes that a plain selector looks back, so each rule has last_over_time. A
# series with text in its labels has its report's time as its value, so the present one equals the heartbeat.
groups:
  - name: keelson
    interval: 2m
    rules:
      - alert: KeelsonDeviceSilent
        # A device that has been retired stops firing after a week.
        expr: |
          time() > max by (site, device) (last_over_time(keelson_device_deadline_timestamp_seconds[7d]))
          and on () count(last_over_time(keelson_device_report_timestamp_seconds[45m]))
        # After an outage of the server, devices have a heartbeat's time to come back.
        for: 22m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} has stopped reporting."

      - alert: KeelsonFleetSilent
        # It stands in for the alert above, so it lasts as long.
        expr: |
          count(last_over_time(keelson_device_deadline_timestamp_seconds[7d]))
          unless count(last_over_time(keelson_device_report_timestamp_seconds[45m]))
        for: 22m
        labels: {severity: critical}
        annotations:
          summary: "No device reports. Check the proxy, its certificate and its passwords."

      - alert: KeelsonDeviceStuck
        # The sentence is not a label of the alert, or each new wording would begin another.
        expr: max by (site, device) (last_over_time(keelson_device_unready_seconds[45m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} is not ready."
          description: >-
            {{ with printf "topk(1, last_over_time(keelson_device_status{site=%q,device=%q}[1h]))"
            $labels.site $labels.device | query }}{{ . | first | label "sentence" }}{{ end }}

      - alert: KeelsonDeviceDegraded
        # An app is best-effort by default, so a device whose app keeps crashing is ready.
        expr: |
          max by (site, device) (last_over_time(keelson_device_status{detail!=""}[1h]))
          == max by (site, device) (last_over_time(keelson_device_report_timestamp_seconds[1h]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} is ready, but a part of it does not work."
          description: >-
            {{ with printf "topk(1, last_over_time(keelson_device_status{site=%q,device=%q}[1h]))"
            $labels.site $labels.device | query }}{{ . | first | label "detail" }}{{ end }}

      - alert: KeelsonUpgradeFailed
        expr: |
          max by (site, device, upgrade_version, upgrade_phase, upgrade_reason) (
            last_over_time(keelson_device_facts{upgrade_phase=~"FellBack|Refused"}[1h])
          ) == on (site, device) group_left ()
          max by (site, device) (last_over_time(keelson_device_report_timestamp_seconds[1h]))
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} could not take release {{ $labels.upgrade_version }}."
          description: "{{ $labels.upgrade_phase }}: {{ $labels.upgrade_reason }}"

      - alert: KeelsonChannelFailed
        expr: |
          max by (site, device, channel_outcome, channel_reason) (
            last_over_time(keelson_device_facts{channel_outcome=~"failed|unreachable"}[1h])
          ) == on (site, device) group_left ()
          max by (site, device) (last_over_time(keelson_device_report_timestamp_seconds[1h]))
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} does not follow its channel."
          description: "{{ $labels.channel_reason }}"

      - alert: KeelsonBackupOverdue
        expr: |
          max by (site, device) (last_over_time(keelson_device_facts{backup="overdue"}[1h]))
          == max by (site, device) (last_over_time(keelson_device_report_timestamp_seconds[1h]))
        # A device that has been off makes up its backup ten minutes after it starts.
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.device }} at {{ $labels.site }} has no recent backup."
