//! Folding, value numbering and load forwarding for Davit's SSA.
