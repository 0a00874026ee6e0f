//! CUDA's error codes, and a record of the calls that failed.

use sim_core::{AddressProblem, Fault, FaultKind};

use crate::host::Halt;

const MOST_KINDS_OF_FAILURE: usize = 10;

/// A `cudaError_t`, with the name and the text that CUDA gives it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::EnumIter, strum::EnumMessage)]
#[rustfmt::skip]
pub(crate) enum Code {
    #[strum(message = "no error")] Success = 0,
    #[strum(message = "invalid argument")] InvalidValue = 1,
    #[strum(message = "out of memory")] MemoryAllocation = 2,
    #[strum(message = "initialization error")] InitializationError = 3,
    #[strum(message = "invalid configuration argument")] InvalidConfiguration = 9,
    #[strum(message = "invalid pitch argument")] InvalidPitchValue = 12,
    #[strum(message = "invalid device symbol")] InvalidSymbol = 13,
    #[strum(message = "invalid device pointer")] InvalidDevicePointer = 17,
    #[strum(message = "invalid channel descriptor")] InvalidChannelDescriptor = 20,
    #[strum(message = "invalid copy direction for memcpy")] InvalidMemcpyDirection = 21,
    #[strum(message = "linear filtering not supported for non-float type")] InvalidFilterSetting = 26,
    #[strum(message = "read as normalized float not supported for data type")] InvalidNormSetting = 27,
    #[strum(message = "CUDA driver version is insufficient for CUDA runtime version")] InsufficientDriver = 35,
    #[strum(message = "CUDA-capable device(s) is/are busy or unavailable")] DevicesUnavailable = 46,
    #[strum(message = "invalid device function")] InvalidDeviceFunction = 98,
    #[strum(message = "no CUDA-capable device is detected")] NoDevice = 100,
    #[strum(message = "invalid device ordinal")] InvalidDevice = 101,
    #[strum(message = "no kernel image is available for execution on the device")] NoKernelImageForDevice = 209,
    #[strum(message = "limit is not supported on this architecture")] UnsupportedLimit = 215,
    #[strum(message = "peer access is not supported between these two devices")] PeerAccessUnsupported = 217,
    #[strum(message = "invalid resource handle")] InvalidResourceHandle = 400,
    #[strum(message = "device not ready")] NotReady = 600,
    #[strum(message = "an illegal memory access was encountered")] IllegalAddress = 700,
    #[strum(message = "too many resources requested for launch")] LaunchOutOfResources = 701,
    #[strum(message = "the launch timed out and was terminated")] LaunchTimeout = 702,
    #[strum(message = "peer access has not been enabled")] PeerAccessNotEnabled = 705,
    #[strum(message = "device-side assert triggered")] Assert = 710,
    #[strum(message = "part or all of the requested memory range is already mapped")] HostMemoryAlreadyRegistered = 712,
    #[strum(message = "pointer does not correspond to a registered memory region")] HostMemoryNotRegistered = 713,
    #[strum(message = "an illegal instruction was encountered")] IllegalInstruction = 715,
    #[strum(message = "misaligned address")] MisalignedAddress = 716,
    #[strum(message = "invalid program counter")] InvalidPc = 718,
    #[strum(message = "unspecified launch failure")] LaunchFailure = 719,
    #[strum(message = "too many blocks in cooperative launch")] CooperativeLaunchTooLarge = 720,
    #[strum(message = "operation not permitted")] NotPermitted = 800,
    #[strum(message = "operation not supported")] NotSupported = 801,
    #[strum(message = "a kernel launch error has occurred due to cluster misconfiguration")] InvalidClusterSize = 912,
    #[strum(message = "unknown error")] Unknown = 999,
}

impl std::fmt::Display for Code {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "cuda{}{self:?}", if *self == Self::Success { "" } else { "Error" })
    }
}

impl Code {
    pub(super) fn of(fault: &Fault) -> Self {
        match &fault.kind {
            FaultKind::Address(bad) if bad.problem == AddressProblem::Misaligned => Self::MisalignedAddress,
            FaultKind::Address(_) => Self::IllegalAddress,
            FaultKind::Assertion { .. } => Self::Assert,
            FaultKind::Jump(_) => Self::InvalidPc,
            FaultKind::Barrier { .. } | FaultKind::Async { .. } | FaultKind::Resize { .. } => {
                Self::IllegalInstruction
            }
            FaultKind::Deadlock(_) | FaultKind::Hang { .. } | FaultKind::CycleLimit { .. } => {
                Self::LaunchTimeout
            }
            _ => Self::LaunchFailure,
        }
    }
}

/// Why a call does not give `cudaSuccess`.
pub(super) enum Failure {
    /// The program gets the code, and the report the reason, if there is one to tell.
    Error(Code, String),
    Halt(Halt),
}

pub(super) type Answer<T = ()> = Result<T, Failure>;

impl<T: Into<Halt>> From<T> for Failure {
    fn from(halt: T) -> Self {
        Self::Halt(halt.into())
    }
}

impl Code {
    pub(super) fn because(self, why: impl ToString) -> Failure {
        Failure::Error(self, why.to_string())
    }
}

pub(super) fn require(holds: bool, code: Code, otherwise: impl ToString) -> Answer {
    if holds { Ok(()) } else { Err(code.because(otherwise)) }
}

/// Programs often do not look at error codes, so the report does.
#[derive(Default)]
pub(super) struct Failures {
    /// A call, its code, the first reason, and how often.
    kinds: Vec<(String, Code, String, u64)>,
    others: u64,
}

impl Failures {
    pub(super) fn add(&mut self, call: &str, code: Code, why: String) {
        let call = if call == "__cudaLaunchKernel" { "a launch" } else { call };
        let is_full = self.kinds.len() == MOST_KINDS_OF_FAILURE;
        match self.kinds.iter_mut().find(|kind| (&*kind.0, kind.1) == (call, code)) {
            _ if why.is_empty() => {}
            Some((.., count)) => *count += 1,
            None if is_full => self.others += 1,
            None => self.kinds.push((call.to_owned(), code, why, 1)),
        }
    }

    pub(super) fn warnings(&self) -> Vec<String> {
        let others = (self.others > 0).then(|| format!("{} more calls failed", self.others));
        self.kinds.iter().map(describe).chain(others).collect()
    }

    /// The warning about the first launch that failed.
    pub(super) fn of_launch(&self) -> Option<String> {
        self.kinds.iter().find(|(call, ..)| call.to_lowercase().contains("launch")).map(describe)
    }
}

fn describe((call, code, why, count): &(String, Code, String, u64)) -> String {
    match count {
        1 => format!("{call} failed with {code}: {why}"),
        _ => format!("{call} failed with {code} {count} times, first because {why}"),
    }
}
