//! Events from ftrace text.
