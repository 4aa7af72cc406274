//! The `weir` program, run as a user runs it.

mod check;
mod run;
