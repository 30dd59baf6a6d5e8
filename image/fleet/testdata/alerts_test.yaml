rule_files: [../alerts.yaml]
evaluation_interval: 2m
tests:
  - name: one device falls silent after its report at 30m, and another goes on
    interval: 15m
    input_series:
      - {series: 'keelson_device_report_timestamp_seconds{site="a", device="off"}', values: 0+900x2}
      - {series: 'keelson_device_deadline_timestamp_seconds{site="a", device="off"}', values: 2260+900x2}
      - {series: 'keelson_device_report_timestamp_seconds{site="b", device="on"}', values: 0 _ 1800+900x100}
      - {series: 'keelson_device_deadline_timestamp_seconds{site="b", device="on"}', values: 2260 _ 4060+900x100}
    alert_rule_test:
      - {alertname: KeelsonDeviceSilent, eval_time: 88m}
      - &silent
        alertname: KeelsonDeviceSilent
        eval_time: 92m
        exp_alerts:
          - exp_labels: {severity: critical, site: a, device: "off"}
            exp_annotations: {summary: off at a has stopped reporting.}
      - {<<: *silent, eval_time: 25h}
      - {alertname: KeelsonFleetSilent, eval_time: 92m}

  - name: when all fall silent there is one alert, and none when they come back one by one
    interval: 15m
    input_series:
      - {series: 'keelson_device_report_timestamp_seconds{site="a", device="a"}', values: 0 _x11 10800+900x4}
      - {series: 'keelson_device_deadline_timestamp_seconds{site="a", device="a"}', values: 2260 _x11 13060+900x4}
      - {series: 'keelson_device_report_timestamp_seconds{site="b", device="b"}', values: 0 _x12 11700+900x4}
      - {series: 'keelson_device_deadline_timestamp_seconds{site="b", device="b"}', values: 2260 _x12 13960+900x4}
    alert_rule_test:
      - {alertname: KeelsonDeviceSilent, eval_time: 2h}
      - alertname: KeelsonFleetSilent
        eval_time: 2h
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No device reports. Check the proxy, its certificate and its passwords."}
      - {alertname: KeelsonDeviceSilent, eval_time: 194m}
      - {alertname: KeelsonDeviceSilent, eval_time: 198m}
      - {alertname: KeelsonFleetSilent, eval_time: 194m}

  - name: a fleet that stays silent stays an alert
    interval: 15m
    input_series:
      - {series: 'keelson_device_report_timestamp_seconds{site="a", device="a"}', values: "0"}
      - {series: 'keelson_device_deadline_timestamp_seconds{site="a", device="a"}', values: "3010"}
    alert_rule_test:
      - alertname: KeelsonFleetSilent
        eval_time: 25h
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations: {summary: "No device reports. Check the proxy, its certificate and its passwords."}

  - name: a boot is no alert, and a stuck device stays one alert while its sentence changes
    interval: 1m
    input_series:
      - {series: 'keelson_device_unready_seconds{site="a", device="boots"}', values: 1 _ _ 0 _x14 0}
      - {series: 'keelson_device_unready_seconds{site="a", device="stuck"}', values: 1 _x14 900 _x14 0}
      - {series: 'keelson_device_status{site="a", device="stuck", sentence="etcd is starting"}', values: "0"}
      - {series: 'keelson_device_status{site="a", device="stuck", sentence="etcd has failed"}', values: _x15 900}
    alert_rule_test:
      - {alertname: KeelsonDeviceStuck, eval_time: 8m}
      - alertname: KeelsonDeviceStuck
        eval_time: 16m
        exp_alerts:
          - exp_labels: {severity: critical, site: a, device: stuck}
            exp_annotations: {summary: stuck at a is not ready., description: etcd has failed}
      - {alertname: KeelsonDeviceStuck, eval_time: 30m}

  - name: a ready device whose app does not work is one alert, until it does
    interval: 20m
    input_series:
      - {series: 'keelson_device_report_timestamp_seconds{site="a", device="a"}', values: 0+1200x2}
      - {series: 'keelson_device_status{site="a", device="a", detail="shop is starting"}', values: "0"}
      - {series: 'keelson_device_status{site="a", device="a", detail="shop keeps crashing"}', values: _ 1200}
      - {series: 'keelson_device_status{site="a", device="a", sentence="ready"}', values: _ _ 2400}
    alert_rule_test:
      - {alertname: KeelsonDeviceDegraded, eval_time: 28m}
      - alertname: KeelsonDeviceDegraded
        eval_time: 32m
        exp_alerts:
          - exp_labels: {severity: warning, site: a, device: a}
            exp_annotations:
              {summary: "a at a is ready, but a part of it does not work.", description: shop keeps crashing}
      - {alertname: KeelsonDeviceDegraded, eval_time: 40m}

  - name: facts count until a report has others
    interval: 15m
    input_series:
      - {series: 'keelson_device_report_timestamp_seconds{site="a", device="a"}', values: 0+900x8}
      - series: >-
          keelson_device_facts{site="a", device="a", backup="overdue", channel_outcome="failed",
          channel_reason="2.0 fell back", upgrade_phase="FellBack", upgrade_version="2.0", upgrade_reason="etcd has failed"}
        values: 0+900x5
      - series: 'keelson_device_facts{site="a", device="a", backup="ok", upgrade_phase="Committed"}'
        values: _x6 5400+900x2
    alert_rule_test:
      - alertname: KeelsonUpgradeFailed
        eval_time: 88m
        exp_alerts:
          - exp_labels:
              {severity: warning, site: a, device: a, upgrade_phase: FellBack, upgrade_version: "2.0",
               upgrade_reason: etcd has failed}
            exp_annotations: {summary: a at a could not take release 2.0., description: "FellBack: etcd has failed"}
      - alertname: KeelsonChannelFailed
        eval_time: 88m
        exp_alerts:
          - exp_labels: {severity: warning, site: a, device: a, channel_outcome: failed, channel_reason: 2.0 fell back}
            exp_annotations: {summary: a at a does not follow its channel., description: 2.0 fell back}
      - {alertname: KeelsonBackupOverdue, eval_time: 30m}
      - alertname: KeelsonBackupOverdue
        eval_time: 88m
        exp_alerts:
          - exp_labels: {severity: warning, site: a, device: a}
            exp_annotations: {summary: a at a has no recent backup.}
      - {alertname: KeelsonUpgradeFailed, eval_time: 90m}
      - {alertname: KeelsonChannelFailed, eval_time: 90m}
      - {alertname: KeelsonBackupOverdue, eval_time: 90m}
