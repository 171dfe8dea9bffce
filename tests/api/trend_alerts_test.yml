# For `promtool test rules`: the alerts of the trend.
rule_files: [../../deploy/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - { series: 'torquewatch_warnings{robot="old",code="wear"}', values: 0 1x20 }
      - { series: 'torquewatch_warnings{robot="old",code="margin"}', values: 0 1x20 }
      - { series: 'torquewatch_warnings{robot="old",code="slow_halt"}', values: 0 1x20 }
      - { series: 'torquewatch_warnings{robot="old",code="offset"}', values: 0 1x20 }
      - { series: 'torquewatch_warnings{robot="new",code="wear"}', values: 0x21 }
    alert_rule_test:
      - { eval_time: 5m, alertname: TorquewatchArmChanged }
      - eval_time: 15m
        alertname: TorquewatchArmChanged
        exp_alerts:
          - exp_labels: { severity: warning, robot: old, code: offset }
            exp_annotations:
              summary: old differs from its calibration (offset). Its dashboard says how.
      - eval_time: 2m
        alertname: TorquewatchFrictionDrifted
        exp_alerts:
          - exp_labels: { severity: warning, robot: old, code: wear }
            exp_annotations:
              summary: The friction of old has drifted over days. Its dashboard names the joints.
      - eval_time: 2m
        alertname: TorquewatchMarginShrunk
        exp_alerts:
          - exp_labels: { severity: warning, robot: old, code: margin }
            exp_annotations:
              summary: old comes nearer to a stop than it did. Its dashboard names the place.
      - eval_time: 2m
        alertname: TorquewatchSlowHalts
        exp_alerts:
          - exp_labels: { severity: warning, robot: old, code: slow_halt }
            exp_annotations:
              summary: old takes longer to halt than it did. Check its brakes and what obeys the stop.
