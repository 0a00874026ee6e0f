//! Modules, and the launching of their kernels.

use std::ffi::{CStr, CString, c_int, c_void};
use std::ptr::null_mut;
use std::rc::Rc;

use cudarc::driver::sys::{self, CUjit_option};
use isa::Dim3;

use super::{Call, Context, Failure, KernelAttribute, answer, checked};

const LOG_BYTES: usize = 16 << 10;

/// PTX that the driver has compiled and loaded.
pub(crate) struct Module {
    context: Rc<Context>,
    handle: sys::CUmodule,
}

/// Why the driver would not load a module.
pub(crate) struct Rejection {
    pub(crate) failure: Failure,
    /// What its compiler said.
    pub(crate) log: String,
}

impl Module {
    pub(crate) fn load(
        context: &Rc<Context>,
        ptx: &CStr,
        max_registers: Option<u32>,
    ) -> Result<Rc<Self>, Rejection> {
        let mut log = vec![0u8; LOG_BYTES];
        let number = std::ptr::without_provenance_mut::<c_void>;
        let options = [
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER, log.as_mut_ptr().cast()),
            (CUjit_option::CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES, number(LOG_BYTES - 1)),
        ];
        let limit = max_registers.map(|most| (CUjit_option::CU_JIT_MAX_REGISTERS, number(most as usize)));
        let (mut names, mut values): (Vec<_>, Vec<_>) = options.into_iter().chain(limit).unzip();
        // SAFETY: the text ends in NUL, the two lists are as long as is said, and the log outlives the call.
        let loaded = answer(null_mut(), |handle| unsafe {
            sys::cuModuleLoadDataEx(
                handle,
                ptx.as_ptr().cast(),
                names.len() as u32,
                names.as_mut_ptr(),
                values.as_mut_ptr(),
            )
        });
        loaded.map(|handle| Rc::new(Self { context: Rc::clone(context), handle })).map_err(|failure| {
            let log = CStr::from_bytes_until_nul(&log).unwrap_or_default();
            Rejection { failure, log: log.to_string_lossy().trim().to_owned() }
        })
    }

    pub(crate) fn kernel(self: &Rc<Self>, name: &str) -> Call<Kernel> {
        let name = CString::new(name).unwrap_or_default();
        // SAFETY: the module is loaded, and the name ends in NUL.
        let handle = answer(null_mut(), |kernel| unsafe {
            sys::cuModuleGetFunction(kernel, self.handle, name.as_ptr())
        })?;
        Ok(Kernel { module: Rc::clone(self), handle })
    }
}

impl Drop for Module {
    fn drop(&mut self) {
        // SAFETY: it was loaded, and none of its kernels is left.
        self.context.release(|| unsafe { sys::cuModuleUnload(self.handle) });
    }
}

/// A kernel, which keeps its module loaded.
#[derive(Clone)]
pub(crate) struct Kernel {
    module: Rc<Module>,
    handle: sys::CUfunction,
}

impl Kernel {
    pub(crate) fn attribute(&self, attribute: KernelAttribute) -> Call<u32> {
        // SAFETY: the module is loaded.
        answer(0, |value| unsafe { sys::cuFuncGetAttribute(value, attribute, self.handle) })
            .map(c_int::unsigned_abs)
    }

    /// Lets a block have more dynamic shared memory than a launch gets unasked.
    pub(crate) fn allow_shared_bytes(&self, bytes: u32) -> Call<()> {
        let attribute = KernelAttribute::CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
        // SAFETY: the module is loaded.
        checked(unsafe { sys::cuFuncSetAttribute(self.handle, attribute, bytes.cast_signed()) })
    }

    pub(crate) fn blocks_per_sm(&self, threads: u32, shared_bytes: u32) -> Call<u32> {
        let (threads, bytes) = (threads.cast_signed(), shared_bytes as usize);
        // SAFETY: the module is loaded.
        let ask = |blocks| unsafe {
            sys::cuOccupancyMaxActiveBlocksPerMultiprocessor(blocks, self.handle, threads, bytes)
        };
        answer(0, ask).map(c_int::unsigned_abs)
    }

    /// Lets a cluster have more than the eight blocks that every card with clusters allows.
    pub(crate) fn allow_large_clusters(&self) -> Call<()> {
        let attribute = KernelAttribute::CU_FUNC_ATTRIBUTE_NON_PORTABLE_CLUSTER_SIZE_ALLOWED;
        // SAFETY: the module is loaded.
        checked(unsafe { sys::cuFuncSetAttribute(self.handle, attribute, 1) })
    }

    /// Queues a launch with its parameters laid out as the kernel's signature says.
    pub(crate) fn launch(&self, grid: Dim3, block: Dim3, shared_bytes: u32, parameters: &[u8]) -> Call<()> {
        self.launch_in_clusters((grid, None, block), shared_bytes, parameters, &[])
    }

    /// The same, with a size for its clusters. Only a driver that knows clusters may be given one.
    ///
    /// Given the offset of each parameter, it leaves their layout to the driver.
    pub(crate) fn launch_in_clusters(
        &self,
        (grid, cluster, block): (Dim3, Option<Dim3>, Dim3),
        shared_bytes: u32,
        parameters: &[u8],
        offsets: &[u32],
    ) -> Call<()> {
        // CU_LAUNCH_PARAM_BUFFER_POINTER, _BUFFER_SIZE and _END. In this form the driver knows where the bytes end.
        let (marker, mut size) = (std::ptr::without_provenance_mut::<c_void>, parameters.len());
        let mut extra =
            [marker(1), parameters.as_ptr().cast_mut().cast(), marker(2), (&raw mut size).cast(), marker(0)];
        let extra =
            if parameters.is_empty() || !offsets.is_empty() { null_mut() } else { extra.as_mut_ptr() };
        let place = |&offset: &u32| parameters[offset as usize..].as_ptr().cast_mut().cast();
        let mut each: Vec<*mut c_void> = offsets.iter().map(place).collect();
        let each = if each.is_empty() { null_mut() } else { each.as_mut_ptr() };
        let (Dim3 { x, y, z }, kernel) = (grid, self.handle);
        // SAFETY: the driver copies the parameters before it returns, and a kernel cannot reach the host's memory.
        // Zeros are a valid attribute and a valid configuration.
        checked(unsafe {
            if let Some(cluster) = cluster {
                let mut attribute: sys::CUlaunchAttribute = std::mem::zeroed();
                attribute.id = sys::CUlaunchAttributeID::CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION;
                let size = &mut attribute.value.clusterDim;
                (size.x, size.y, size.z) = (cluster.x, cluster.y, cluster.z);
                let mut config: sys::CUlaunchConfig = std::mem::zeroed();
                (config.gridDimX, config.gridDimY, config.gridDimZ) = (x, y, z);
                (config.blockDimX, config.blockDimY, config.blockDimZ) = (block.x, block.y, block.z);
                (config.sharedMemBytes, config.attrs, config.numAttrs) =
                    (shared_bytes, &raw mut attribute, 1);
                sys::cuLaunchKernelEx(&raw const config, kernel, each, extra)
            } else {
                sys::cuLaunchKernel(
                    kernel,
                    x,
                    y,
                    z,
                    block.x,
                    block.y,
                    block.z,
                    shared_bytes,
                    null_mut(),
                    each,
                    extra,
                )
            }
        })?;
        self.module.context.launches.update(|launches| launches + 1);
        Ok(())
    }
}
