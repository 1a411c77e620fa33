//! The engine's verdicts on generated events, where the truth is what the generator did.

mod blame;
mod cadence;
mod desktop;
mod epochs;
mod kms_app;
mod pauses;
mod properties;
mod scene;
mod situations;
mod surfaces;
mod unflushed;
mod videojitter;
