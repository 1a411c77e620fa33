//! The wire formats of frametrace: one module per protobuf package.

include!(concat!(env!("OUT_DIR"), "/packages.rs"));
