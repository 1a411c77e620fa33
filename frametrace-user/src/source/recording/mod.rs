//! Events from and to a recording.
