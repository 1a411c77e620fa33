//! Records shared by the probes and userspace.
#![no_std]
