# A Prometheus server that scrapes frametrace agents:
#   prometheus --config.file=scrape.yml
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

scrape_configs:
  - job_name: frametrace
    # For agents with a token:
    #authorization: {credentials_file: /etc/prometheus/frametrace-token}
    static_configs:
      - targets: ["127.0.0.1:9470"]
        # For screens that must never stand still:
        #labels: {always_animating: "true"}
