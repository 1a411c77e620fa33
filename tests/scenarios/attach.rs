//! The probes attach wherever they are meant to.
