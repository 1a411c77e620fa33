#!/bin/sh
# Stands in for rustdoc. Were cargo itself given RUSTC_BOOTSTRAP, it would rebuild every dependency.
RUSTC_BOOTSTRAP=1 exec rustdoc "$@" -Z unstable-options --output-format json
