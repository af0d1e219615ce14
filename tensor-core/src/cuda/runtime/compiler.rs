//! Compiles kernels with NVRTC.

use super::cache::Cache;
use crate::{Error, ErrorKind, Result};
use cudarc::nvrtc::sys::{self, nvrtcResult};
use std::{
    ffi::CString,
    ptr::{null, null_mut},
};

/// Without `--fmad=false`, two passes could round one formula differently, and `argmax` not find its maximum.
const OPTIONS: &str = "--std=c++17 --device-as-default-execution-space --fmad=false -w";

pub struct Compiler {
    options: String,
    version: (i32, i32),
    cache: Option<Cache>,
}

fn checked(outcome: nvrtcResult) -> Result<()> {
    match outcome {
        nvrtcResult::NVRTC_SUCCESS => Ok(()),
        _ => Err(Error::new(ErrorKind::Device, format!("NVRTC failed with {outcome:?}"))),
    }
}

impl Compiler {
    pub fn new(architecture: i32) -> Result<Self> {
        let mut version = (0, 0);
        // SAFETY: the library is present before it is called, and the pointers are to locals.
        unsafe {
            if !sys::is_culib_present() {
                return Err(super::missing("NVRTC (libnvrtc)", "nvidia-cuda-nvrtc"));
            }
            checked(sys::nvrtcVersion(&mut version.0, &mut version.1))?;
        }
        let options = format!("--gpu-architecture=sm_{architecture} {OPTIONS}");
        Ok(Self { options, version, cache: Cache::of_user() })
    }

    /// Machine code, not PTX, which a driver older than NVRTC would refuse.
    pub fn cubin(&self, source: &str) -> Result<Vec<u8>> {
        let key = format!("// NVRTC {}.{} {}\n{source}", self.version.0, self.version.1, self.options);
        if let Some(cubin) = self.cache.as_ref().and_then(|cache| cache.read(&key)) {
            return Ok(cubin);
        }
        let cubin = self.compile(source)?;
        self.cache.iter().for_each(|cache| cache.write(&key, &cubin));
        Ok(cubin)
    }

    fn compile(&self, source: &str) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).expect("generated text has no zero byte");
        let (source, options) = (text(source), self.options.split(' ').map(text).collect::<Vec<_>>());
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let (mut program, mut len) = (null_mut(), 0);
        // SAFETY: the strings outlive the calls, each buffer has the length that NVRTC asked for, and the
        // program is destroyed last.
        unsafe {
            checked(sys::nvrtcCreateProgram(&mut program, source.as_ptr(), c"kernel.cu".as_ptr(), 0, null(), null()))?;
            let mut build = || {
                if let Err(error) = checked(sys::nvrtcCompileProgram(program, options.len() as i32, options.as_ptr())) {
                    checked(sys::nvrtcGetProgramLogSize(program, &mut len))?;
                    let mut log = vec![0u8; len];
                    checked(sys::nvrtcGetProgramLog(program, log.as_mut_ptr().cast()))?;
                    let log = String::from_utf8_lossy(&log);
                    let message = format!("{error}, given {}:\n{}", self.options, log.trim_end_matches('\0'));
                    return Err(Error::new(ErrorKind::Device, message));
                }
                checked(sys::nvrtcGetCUBINSize(program, &mut len))?;
                let mut cubin = vec![0u8; len];
                checked(sys::nvrtcGetCUBIN(program, cubin.as_mut_ptr().cast())).map(|()| cubin)
            };
            let cubin = build();
            sys::nvrtcDestroyProgram(&mut program);
            cubin
        }
    }
}
