//! The reference interpreter for Davit's SSA.
