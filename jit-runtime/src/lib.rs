//! Davit, an optimizing x86-64 JIT back end.
