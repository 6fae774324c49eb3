//! Davit's generators and differential tests.

pub mod fuzz;
