//! Scenarios whose truth is known. Together they make the scorecard.

mod arm64;
mod clients;
mod compositors;
mod demo;
mod disruptions;
mod drivers;
mod explicit_sync;
mod hard_cases;
mod kms;
mod rates;
mod replay;
mod situations;
mod x11;
