# For `promtool test rules`: the alerts that take too long to be seen on a running Prometheus.
rule_files: [../../deploy/alerts.yml]
evaluation_interval: 15s
tests:
  - name: a stopping force that stays high fires, and one that is high for a part of each cycle does not
    interval: 15s
    input_series:
      - { series: 'torquewatch_stopping_force_newtons{robot="numb"}', values: 40x39 120x79 }
      - series: 'torquewatch_stopping_force_newtons{robot="presses"}'
        values: 40x9 140x3 40x9 140x3 40x9 140x3 40x9 140x3 40x9 140x3 40x9 140x3 40x9 140x3 40x9 140x3
      - { series: 'torquewatch_stopping_force_newtons{robot="strong"}', values: 120x119 }
      - { series: 'torquewatch_ceiling_newtons{robot="numb"}', values: 140x119 }
      - { series: 'torquewatch_ceiling_newtons{robot="presses"}', values: 140x119 }
      - { series: 'torquewatch_ceiling_newtons{robot="strong"}', values: 280x119 }
    alert_rule_test:
      - { eval_time: 14m, alertname: TorquewatchStoppingForceHigh }
      - eval_time: 20m
        alertname: TorquewatchStoppingForceHigh
        exp_alerts:
          - exp_labels: { severity: warning, robot: numb }
            exp_annotations:
              summary: For most of the time it takes 120 N or more to stop numb. Its dashboard says why.
  - name: unseen motion fires if it lasts, and not for moments or for one spell
    interval: 1m
    input_series:
      - { series: 'torquewatch_unseen_motion_seconds_total{robot="fast"}', values: 0+12x30 }
      - { series: 'torquewatch_unseen_motion_seconds_total{robot="usual"}', values: 0+1x30 }
      - { series: 'torquewatch_unseen_motion_seconds_total{robot="jogged"}', values: 0x9 60 120x20 }
    alert_rule_test:
      - { eval_time: 9m, alertname: TorquewatchUnseenMotion }
      - eval_time: 14m
        alertname: TorquewatchUnseenMotion
        exp_alerts:
          - exp_labels: { severity: warning, robot: fast }
            exp_annotations:
              summary: fast keeps moving in a way that calibration did not see, so it is less sensitive. Calibrate again.
  - name: a monitor that stays dead fires, and a service that restarts does not
    interval: 15s
    input_series:
      - { series: 'up{job="torquewatch", instance="dead"}', values: 1 0 0 0 }
      - { series: 'up{job="torquewatch", instance="restarts"}', values: 1 1 0 1 }
    alert_rule_test:
      - eval_time: 30s
        alertname: TorquewatchMonitorDead
        exp_alerts:
          - exp_labels: { severity: critical, job: torquewatch, instance: dead }
            exp_annotations:
              summary: The monitor at dead does not answer. Its arm may be unwatched.
