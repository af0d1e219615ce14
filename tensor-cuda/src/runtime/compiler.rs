//! Chooses an NVRTC and a target for a GPU, and compiles kernels for it.

use super::{
    cache::Cache,
    library::{self, Version},
    nvrtc::{ImageFormat, Nvrtc},
};
use indicial_runtime::{Error, ErrorKind, Result};

/// Without `--fmad=false`, two passes could round one formula differently, and `argmax` not find its maximum.
const OPTIONS: &str = "--std=c++17 --device-as-default-execution-space --fmad=false -w";

/// Kernels add `f64` values atomically.
const OLDEST_ARCHITECTURE: i32 = 60;

pub struct Compiler {
    nvrtc: Nvrtc,
    format: ImageFormat,
    target: String,
    cache: Option<Cache>,
}

/// What this NVRTC can make for the GPU, or why it cannot. Machine code comes first, since a driver refuses the PTX of
/// a later minor release.
fn target(
    nvrtc: &Nvrtc,
    architecture: i32,
    driver: Version,
) -> Result<(ImageFormat, String), String> {
    let version = nvrtc.version;
    if version.major > driver.major {
        return Err(format!(
            "NVRTC {version} needs a driver for CUDA {}, and this one is for {driver}",
            version.major
        ));
    }
    let known = || {
        nvrtc
            .architectures
            .iter()
            .copied()
            .filter(|&known| known >= OLDEST_ARCHITECTURE)
    };
    match known().filter(|&known| known <= architecture).max() {
        Some(nearest) if nearest == architecture => {
            Ok((ImageFormat::Cubin, format!("sm_{nearest}")))
        }
        Some(nearest) if version <= driver => Ok((ImageFormat::Ptx, format!("compute_{nearest}"))),
        Some(_) => Err(format!(
            "NVRTC {version} does not know sm_{architecture}, and a driver for CUDA {driver} cannot read its PTX"
        )),
        None => Err(format!(
            "NVRTC {version} starts at sm_{}, and the GPU is sm_{architecture}",
            known().min().unwrap_or_default()
        )),
    }
}

impl Compiler {
    /// With the newest NVRTC that suits both the GPU and its driver.
    pub fn new(architecture: i32, driver: Version) -> Result<Self> {
        if architecture < OLDEST_ARCHITECTURE {
            let message = format!(
                "the GPU is sm_{architecture}, but sm_{OLDEST_ARCHITECTURE} or later is needed"
            );
            return Err(Error::new(ErrorKind::Device, message));
        }
        let mut objections = Vec::new();
        for nvrtc in Nvrtc::installed(driver) {
            match target(&nvrtc, architecture, driver) {
                Ok((format, target)) => {
                    return Ok(Self {
                        nvrtc,
                        format,
                        target,
                        cache: Cache::of_user(),
                    });
                }
                Err(objection) => objections.push(objection),
            }
        }
        // CUDA 13 has dropped the GPUs before sm_75.
        let suitable = if architecture < 75 {
            Version {
                major: 12,
                minor: 0,
            }
        } else {
            driver
        };
        if objections.is_empty() {
            return Err(library::missing(
                "NVRTC (libnvrtc)",
                "nvidia-cuda-nvrtc",
                suitable,
            ));
        }
        objections.dedup();
        let advice = library::advice("nvidia-cuda-nvrtc", suitable);
        Err(Error::new(
            ErrorKind::Device,
            format!("{}; {advice}", objections.join("; ")),
        ))
    }

    pub fn has_tensor_cores(&self) -> bool {
        let number = self.target.split_once('_').and_then(|it| it.1.parse().ok());
        number.is_some_and(|number: i32| number >= 80)
    }

    pub fn has_wgmma(&self) -> bool {
        self.target == "sm_90" && self.nvrtc.version.major >= 12
    }

    fn options(&self, has_wgmma: bool) -> String {
        let (suffix, define) = if has_wgmma {
            ("a", " -DWGMMA")
        } else {
            ("", "")
        };
        format!(
            "--gpu-architecture={}{suffix} {OPTIONS}{define}",
            self.target
        )
    }

    fn key(&self, source: &str, has_wgmma: bool) -> String {
        format!(
            "// NVRTC {} {}\n{source}",
            self.nvrtc.version,
            self.options(has_wgmma)
        )
    }

    /// A whole cubin, or PTX with its closing zero byte.
    pub fn image(&self, source: &str) -> Result<Vec<u8>> {
        let key = self.key(source, false);
        if let Some(image) = self.cache.as_ref().and_then(|cache| cache.read(&key)) {
            return Ok(image);
        }
        let image = self
            .nvrtc
            .compile(source, &self.options(false), self.format)?;
        if let Some(cache) = &self.cache {
            cache.write(&key, &image);
        }
        Ok(image)
    }

    /// The cubin of the form with `wgmma`, which is yet to prove itself.
    pub fn unproven_image(&self, source: &str) -> Result<Vec<u8>> {
        self.nvrtc.compile(source, &self.options(true), self.format)
    }

    /// If that form has had its proof: its cubin, which is empty if it failed.
    pub fn verdict(&self, source: &str) -> Option<Vec<u8>> {
        self.cache.as_ref()?.read(&self.key(source, true))
    }

    pub fn keep_verdict(&self, source: &str, image: &[u8]) {
        if let Some(cache) = &self.cache {
            cache.write(&self.key(source, true), image);
        }
    }
}
