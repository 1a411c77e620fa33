//! Opens a recording or ftrace text, whichever a file holds.
