//! A WebAssembly engine on Davit.
