//! The calls into NVRTC.
//!
//! cudarc calls whichever NVRTC it finds first. Only one that suits the driver and the GPU will do, so each that is
//! installed is called through a table of its own.

use super::library::{self, Version};
use indicial_runtime::{Error, ErrorKind, Result};
use libloading::Library;
use std::{
    ffi::{CStr, CString, c_char, c_int, c_void},
    ptr::{null, null_mut},
};

type Status = c_int;
type NvrtcProgram = *mut c_void;
type Texts = *const *const c_char;

/// The form of a compiled kernel.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ImageFormat {
    /// Machine code for one kind of GPU.
    Cubin,
    /// Text, which the driver translates for that GPU or any later one.
    Ptx,
}

/// The two functions that fetch one of a program's results.
struct Output {
    size: unsafe extern "C" fn(NvrtcProgram, *mut usize) -> Status,
    fetch: unsafe extern "C" fn(NvrtcProgram, *mut u8) -> Status,
}

pub struct Nvrtc {
    pub version: Version,
    /// Those that it compiles for, such as 90 for `sm_90`.
    pub architectures: Vec<i32>,
    create: unsafe extern "C" fn(
        *mut NvrtcProgram,
        *const c_char,
        *const c_char,
        c_int,
        Texts,
        Texts,
    ) -> Status,
    compile: unsafe extern "C" fn(NvrtcProgram, c_int, Texts) -> Status,
    destroy: unsafe extern "C" fn(*mut NvrtcProgram) -> Status,
    describe: unsafe extern "C" fn(Status) -> *const c_char,
    log: Output,
    cubin: Output,
    ptx: Output,
    /// Keeps the functions loaded.
    _library: Library,
}

impl Nvrtc {
    /// Those that are installed, newest first.
    pub fn installed(driver: Version) -> Vec<Self> {
        // SAFETY: they were found under NVRTC's names.
        let bind = |library| unsafe { Self::bind(library) };
        let mut all: Vec<_> = library::every_nvrtc(driver)
            .into_iter()
            .filter_map(bind)
            .collect();
        all.sort_by_key(|nvrtc| std::cmp::Reverse(nvrtc.version));
        all
    }

    /// `None` for a release before 11.2, which lacks some of the functions.
    ///
    /// # Safety
    /// The library must be NVRTC.
    unsafe fn bind(library: Library) -> Option<Self> {
        type Query = unsafe extern "C" fn(*mut c_int) -> Status;
        type VersionQuery = unsafe extern "C" fn(*mut c_int, *mut c_int) -> Status;
        let succeeded = |status: Status| (status == 0).then_some(());
        // SAFETY: the types are those of nvrtc.h, and the list has the length that NVRTC asked for.
        unsafe {
            let mut version = Version { major: 0, minor: 0 };
            succeeded(library.get::<VersionQuery>("nvrtcVersion").ok()?(
                &mut version.major,
                &mut version.minor,
            ))?;
            let mut count = 0;
            succeeded(library.get::<Query>("nvrtcGetNumSupportedArchs").ok()?(
                &mut count,
            ))?;
            let mut architectures = vec![0; usize::try_from(count).ok()?];
            succeeded(library.get::<Query>("nvrtcGetSupportedArchs").ok()?(
                architectures.as_mut_ptr(),
            ))?;
            let output = |name: &str| {
                let size = *library.get(format!("{name}Size").as_str()).ok()?;
                Some(Output {
                    size,
                    fetch: *library.get(name).ok()?,
                })
            };
            Some(Self {
                version,
                architectures,
                create: *library.get("nvrtcCreateProgram").ok()?,
                compile: *library.get("nvrtcCompileProgram").ok()?,
                destroy: *library.get("nvrtcDestroyProgram").ok()?,
                describe: *library.get("nvrtcGetErrorString").ok()?,
                log: output("nvrtcGetProgramLog")?,
                cubin: output("nvrtcGetCUBIN")?,
                ptx: output("nvrtcGetPTX")?,
                _library: library,
            })
        }
    }

    fn checked(&self, status: Status) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: NVRTC has a static string for every number.
        let name = unsafe { CStr::from_ptr((self.describe)(status)) }.to_string_lossy();
        Err(Error::new(
            ErrorKind::Device,
            format!("NVRTC {} failed with {name}", self.version),
        ))
    }

    /// # Safety
    /// The program and the output must be this library's, and the program not yet destroyed.
    unsafe fn read(&self, program: NvrtcProgram, output: &Output) -> Result<Vec<u8>> {
        let mut len = 0;
        // SAFETY: the caller's promise, and the buffer has the length that NVRTC asked for.
        unsafe {
            self.checked((output.size)(program, &mut len))?;
            let mut bytes = vec![0; len];
            self.checked((output.fetch)(program, bytes.as_mut_ptr()))?;
            Ok(bytes)
        }
    }

    /// Takes options with spaces between them. PTX comes with its closing zero byte.
    pub fn compile(&self, source: &str, options: &str, format: ImageFormat) -> Result<Vec<u8>> {
        let text = |text: &str| CString::new(text).expect("generated text has no zero byte");
        let source = text(source);
        let words: Vec<_> = options.split(' ').map(text).collect();
        let words: Vec<_> = words.iter().map(|word| word.as_ptr()).collect();
        let output = match format {
            ImageFormat::Cubin => &self.cubin,
            ImageFormat::Ptx => &self.ptx,
        };
        let mut program = null_mut();
        // SAFETY: the strings outlive the calls, and the program is made first and destroyed last.
        unsafe {
            self.checked((self.create)(
                &mut program,
                source.as_ptr(),
                c"kernel.cu".as_ptr(),
                0,
                null(),
                null(),
            ))?;
            let image = match self.checked((self.compile)(
                program,
                words.len() as c_int,
                words.as_ptr(),
            )) {
                Ok(()) => self.read(program, output),
                Err(error) => {
                    let log = self.read(program, &self.log).unwrap_or_default();
                    let log = String::from_utf8_lossy(&log);
                    let message =
                        format!("{error}, given {options}:\n{}", log.trim_end_matches('\0'));
                    Err(Error::new(ErrorKind::Device, message))
                }
            };
            (self.destroy)(&mut program);
            image
        }
    }
}
