global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files:
  - alerts.yml

scrape_configs:
  # The alerts know the monitors by this job's name.
  - job_name: torquewatch
    static_configs:
      - targets: ["127.0.0.1:7410"]
    # For a gateway that listens on the network:
    # scheme: https
    # tls_config: { ca_file: gateways.pem }
    # authorization: { credentials_file: torquewatch.token }
