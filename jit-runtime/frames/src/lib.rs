//! Entering and leaving Davit's compiled code: traps and frame walking.
