//! The largest input that the assembler takes. Each limit is far above what compilers write, and
//! the book's page on PTX lists them.

/// Bytes in one source file.
pub const SOURCE_BYTES: u64 = 256 << 20;

/// Levels of braces, parentheses or operators inside one another.
pub const NESTING: usize = 256;

/// PTX instructions in one kernel or function.
pub const INSTRUCTIONS: usize = 2_000_000;

/// Bytes that the initialisers of one file fill in, the zeros between their values included.
pub const INITIALIZED_BYTES: u64 = 256 << 20;

/// Bytes in one variable.
pub const VARIABLE_BYTES: u64 = 1 << 40;

/// Bytes of a kernel's parameters, as in CUDA, and of one parameter of a device function.
pub const PARAMETER_BYTES: u64 = 32_764;

/// Bytes in one local variable. CUDA gives a thread no more in all.
pub const LOCAL_BYTES: u64 = 512 << 10;

/// Bytes of a kernel's static shared memory. Whether they fit an SM is checked at launch.
pub const SHARED_BYTES: u64 = 8 << 20;
