//! Davit's x86-64 instruction selection, calling conventions and emission.
