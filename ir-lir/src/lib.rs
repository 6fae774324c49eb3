//! Davit's machine IR, for any instruction set.
