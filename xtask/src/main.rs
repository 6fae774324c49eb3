//! Davit's command line.

fn main() {}
