//! trace-cmd and frametrace agree.
