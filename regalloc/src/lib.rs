//! Davit's register allocator and its symbolic checker.
