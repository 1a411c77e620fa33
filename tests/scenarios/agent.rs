//! The agent under systemd and Prometheus.
