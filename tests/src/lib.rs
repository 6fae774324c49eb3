//! Davit's file tests, generators and differential tests.
