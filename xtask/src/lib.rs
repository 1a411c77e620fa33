//! The project's tasks, and the lab that they and the scenarios share.

pub mod bench;
pub mod corpus;
pub mod demo;
pub mod dist;
pub mod fuzz;
pub mod host;
pub mod lab;
pub mod probes;
pub mod release;
mod scenarios;
pub mod scorecard;
pub mod test;
pub mod trace_text;
