//! Executable memory for Davit.
