//! Builder, analyses, verifier and pass interface for Davit's SSA.
