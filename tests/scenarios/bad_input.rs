//! Machines and files on which capture cannot work.
