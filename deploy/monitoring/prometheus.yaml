global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [alerts.yaml]
scrape_configs:
  - job_name: ragtime
    static_configs:
      - targets: ["ragtime:8002"]
