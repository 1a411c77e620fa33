//! Views of the findings. None computes a verdict.
