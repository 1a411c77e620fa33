//! Events from the probes.
