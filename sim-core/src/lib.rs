//! The functional engine and the timing model of warpsim.
