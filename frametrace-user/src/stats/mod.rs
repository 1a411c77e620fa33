//! Adds findings up into a report.
