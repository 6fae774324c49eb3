//! Davit's SSA intermediate representation and its text form.
