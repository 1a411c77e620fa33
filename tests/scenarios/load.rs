//! Storms, full buffers and sudden deaths.
