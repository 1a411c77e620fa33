//! The packages, in a clean guest.
