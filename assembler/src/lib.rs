//! Turns PTX and assembly text into programs for warpsim.

mod builtin;
