//! The engine's verdicts on generated events, where the truth is what the generator did.

mod blame;
mod cadence;
mod desktop;
mod drivers;
mod epochs;
mod graphics;
mod habits;
mod hangs;
mod journals;
mod kms_app;
mod pauses;
mod properties;
mod real_apps;
mod scene;
mod situations;
#[allow(dead_code, reason = "the tests of traces and of views use the rest")]
#[path = "../support/mod.rs"]
mod support;
mod surfaces;
mod throughput;
mod unflushed;
mod videojitter;
mod xorg;
