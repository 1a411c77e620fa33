//! Input latency and scroll jank.
