//! Lab scenarios and their workloads.
