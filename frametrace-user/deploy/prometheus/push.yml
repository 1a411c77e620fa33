# For a device that cannot be scraped. Prometheus runs on it in agent mode, and pushes:
#   Prometheus 2: prometheus --config.file=push.yml --enable-feature=agent
#   Prometheus 3: prometheus --config.file=push.yml --agent
# The server needs --web.enable-remote-write-receiver. Set the instance and the URL below.
global:
  scrape_interval: 15s

scrape_configs:
  - job_name: frametrace
    static_configs:
      - targets: ["127.0.0.1:9470"]
        # Every device scrapes the same address, so each must name itself.
        labels: {instance: device-0001}

remote_write:
  - url: https://prometheus.example.com/api/v1/write
    queue_config:
      max_shards: 1
      batch_send_deadline: 15s
