//! Always-on tracing, served to Prometheus.
