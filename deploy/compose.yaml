# docker compose -f deploy/compose.yaml up
#
# Ragtime on ports 8000 and 8001, Prometheus on 9090 and Grafana on 3000, all on loopback.
name: ragtime
services:
  ragtime:
    build: ..
    image: ragtime
    # volumes: [/path/to/models:/models:ro]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 30s
    ports: ["127.0.0.1:8000:8000", "127.0.0.1:8001:8001"]

  prometheus:
    image: prom/prometheus:v2.53.0
    volumes:
      - ./monitoring/prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ./monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]

  grafana:
    image: grafana/grafana:11.1.0
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    volumes:
      - ./monitoring/datasource.yaml:/etc/grafana/provisioning/datasources/prometheus.yaml:ro
      - ./monitoring/dashboard.json:/etc/grafana/dashboard.json:ro
    ports: ["127.0.0.1:3000:3000"]
