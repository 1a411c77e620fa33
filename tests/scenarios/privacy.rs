//! Nothing private leaves the kernel.
