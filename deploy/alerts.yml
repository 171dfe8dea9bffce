groups:
  - name: torquewatch
    rules:
      - alert: TorquewatchMonitorDead
        expr: >-
          up{job="torquewatch"} == 0
          or sum without (state) (torquewatch_state{state="unknown"}) == 1
          or absent(up{job="torquewatch"})
        # Longer than the service takes to restart.
        for: 10s
        labels: { severity: critical }
        annotations:
          summary: "The monitor at {{ $labels.instance }} does not answer. Its arm may be unwatched."
      - alert: TorquewatchArmDidNotHalt
        expr: torquewatch_failed_to_halt == 1
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.robot }} did not halt when it was told to."
      - alert: TorquewatchArmStopped
        expr: torquewatch_state{state="stopped"} == 1
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} is stopped, and waits for a reset."
      - alert: TorquewatchCollision
        # This one also sees a stop that was reset between two scrapes.
        expr: increase(torquewatch_events_total{kind="collision"}[5m]) > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} had a collision in the last 5 minutes."
      - alert: TorquewatchBlind
        expr: rate(torquewatch_blind_seconds_total[5m]) > 0.5
        for: 5m
        labels: { severity: info }
        annotations:
          summary: "{{ $labels.robot }} sends no data, or has its drives off."
      - alert: TorquewatchStoppingForceHigh
        # The median, since a press may raise it for a moment in every cycle.
        expr: >-
          quantile_over_time(0.5, torquewatch_stopping_force_newtons[5m])
          > 0.75 * torquewatch_ceiling_newtons
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: 'For most of the time it takes {{ printf "%.0f" $value }} N or more to stop {{ $labels.robot }}. Its dashboard says why.'
      - alert: TorquewatchUnseenMotion
        expr: rate(torquewatch_unseen_motion_seconds_total[5m]) > 0.05
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} keeps moving in a way that calibration did not see, so it is less sensitive. Calibrate again."
      - alert: TorquewatchShadowMode
        expr: torquewatch_shadow == 1
        for: 1d
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} has been in shadow mode for a day. Nothing stops it."
      - alert: TorquewatchSlowSteps
        expr: histogram_quantile(0.99, rate(torquewatch_step_latency_seconds_bucket[5m])) > 0.002
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The watcher of {{ $labels.robot }} is slow. Check its real-time priority."
      - alert: TorquewatchStoreFailing
        expr: torquewatch_store_failing == 1
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "The events of {{ $labels.robot }} cannot be stored. Check the disk."
      - alert: TorquewatchWebhookBacklog
        expr: torquewatch_webhook_backlog > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "The webhook {{ $labels.receiver }} of {{ $labels.robot }} takes no events."
      - alert: TorquewatchFrictionDrifted
        expr: torquewatch_warnings{code="wear"} > 0
        labels: { severity: warning }
        annotations:
          summary: "The friction of {{ $labels.robot }} has drifted over days. Its dashboard names the joints."
      - alert: TorquewatchMarginShrunk
        expr: torquewatch_warnings{code="margin"} > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} comes nearer to a stop than it did. Its dashboard names the place."
      - alert: TorquewatchSlowHalts
        expr: torquewatch_warnings{code="slow_halt"} > 0
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} takes longer to halt than it did. Check its brakes and what obeys the stop."
      - alert: TorquewatchArmChanged
        expr: torquewatch_warnings{code=~"offset|load|new_motion"} > 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.robot }} differs from its calibration ({{ $labels.code }}). Its dashboard says how."
