//! The agent. Only `live` needs a guest: the rest replay made-up devices on the host's loopback.

mod device;
mod fleet;
mod flight;
mod live;
mod metrics;
mod reporter;
mod requests;
mod running;
mod settings;
mod week;
