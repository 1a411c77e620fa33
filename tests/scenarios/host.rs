//! Scenarios that need neither a guest nor an outside tool.

mod agent;
mod manual;
mod pages;
