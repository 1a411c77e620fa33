//! Joins events into frames.
