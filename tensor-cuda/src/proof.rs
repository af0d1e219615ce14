//! Lets the `wgmma` form of a kernel prove itself before it is used.
//!
//! NVRTC has turned sound uses of that instruction into wrong machine code, which no emulator can show. So on first use
//! both forms run on made-up operands of the call's sizes. The verdict is kept on disk, with the cubin.

use crate::{
    launch::Words,
    runtime::{Gpu, Grid, Kernel, KernelFunction, Recording},
    source::{Library, Written},
};
use indicial_ir::DType;
use indicial_runtime::{
    Backend, Result,
    bind::{Footprint, Frame},
    storage::Storage,
};
use std::collections::BTreeMap;

/// A shorter loop does not go round its stages, and so proves too little.
pub const LEAST_STEPS: usize = 4;

/// The kernel's form with `wgmma`, if that has proved itself. With no verdict yet, it is tried on the launch.
///
/// # Safety
/// The launch must be sound whatever values the frame's tensors hold.
pub unsafe fn proven(
    gpu: &'static Gpu,
    frame: &Frame,
    kernel: &Kernel,
    launch: Option<(&Words, &Grid)>,
) -> Result<Option<KernelFunction>> {
    if !gpu.compiler.has_wgmma() {
        return Ok(None);
    }
    if let Some(&known) = kernel.hopper.get() {
        return Ok(known);
    }
    // SAFETY: each image comes from NVRTC, or from a cache entry whose checksum holds.
    let load = |image: &[u8]| unsafe { gpu.load(image, kernel) };
    if let Some(image) = gpu.compiler.verdict(&kernel.source) {
        let function = (!image.is_empty()).then(|| load(&image)).transpose()?;
        return Ok(*kernel.hopper.get_or_init(|| function));
    }
    let Some((words, grid)) = launch else {
        return Ok(None);
    };
    let (plain, image) = std::thread::scope(|scope| {
        let image = scope.spawn(|| gpu.compiler.unproven_image(&kernel.source));
        (
            gpu.function(kernel),
            image.join().expect("the compiler does not panic"),
        )
    });
    let (plain, image) = (plain?, image?);
    let hopper = load(&image)?;
    gpu.start_bundled()?;
    // SAFETY: the caller's promise.
    let agree =
        Recording::paused(|| unsafe { rehearse(gpu, frame, [plain, hopper], words, grid) })?;
    Ok(agree.and_then(|agree| {
        gpu.compiler
            .keep_verdict(&kernel.source, if agree { &image } else { &[] });
        *kernel.hopper.get_or_init(|| agree.then_some(hopper))
    }))
}

/// Whether both forms leave the same. `None` if there is too little memory, or if they leave no numbers to compare.
///
/// # Safety
/// That of [`proven`].
unsafe fn rehearse(
    gpu: &'static Gpu,
    frame: &Frame,
    forms: [KernelFunction; 2],
    words: &Words,
    grid: &Grid,
) -> Result<Option<bool>> {
    let (uniforms, mut footprints) = (frame.present_uniforms(), BTreeMap::new());
    let note = |address| {
        let footprint = frame.footprint(address);
        footprints.insert(footprint.buffer, footprint);
        0
    };
    words.completed(note, &uniforms);
    let mut copies = BTreeMap::new();
    for (&buffer, footprint) in &footprints {
        let bytes = footprint.bytes.next_multiple_of(16);
        let (Some(one), Some(other)) = (gpu.new_storage(bytes)?, gpu.new_storage(bytes)?) else {
            return Ok(None);
        };
        copies.insert(buffer, [one, other]);
    }
    let Some(flags) = gpu.upload(&[0; 16])? else {
        return Ok(None);
    };
    let start = |storage: &Storage| storage.handle().as_ptr() as u64;
    let visit = |flags: u64| {
        footprints.values().try_for_each(
            |&Footprint {
                 buffer,
                 dtype,
                 bytes,
                 ..
             }| {
                let ([one, other], len) =
                    (copies[&buffer].each_ref().map(start), bytes.div_ceil(4));
                let kernel = Written {
                    library: Library::Proof,
                    function: "rehearse",
                    dtype: DType::U32,
                };
                let grid = Grid {
                    blocks: len.div_ceil(Written::THREADS),
                    pieces: 1,
                    threads: Written::THREADS,
                };
                // SAFETY: both copies have that many words, and there are two flags.
                unsafe {
                    gpu.start(
                        &kernel,
                        &[len as u64, kind(dtype), buffer as u64, one, other, flags],
                        &grid,
                    )
                }
            },
        )
    };
    visit(0)?;
    for (side, function) in forms.into_iter().enumerate() {
        let locate = |address| {
            let Footprint { buffer, before, .. } = frame.footprint(address);
            start(&copies[&buffer][side]).wrapping_add(before as u64)
        };
        // SAFETY: the caller's promise, and each tensor has a stand-in of its own size and alignment.
        unsafe { gpu.launch(function, &words.completed(locate, &uniforms), grid, 1)? };
    }
    visit(start(&flags))?;
    // SAFETY: there are two flags of eight bytes.
    let [differ, has_numbers] = unsafe {
        gpu.queue
            .download_pair([0, 8].map(|at| start(&flags) + at))?
    }
    .map(|it| it != 0);
    Ok((differ || has_numbers).then_some(!differ))
}

/// The `Kind` of `proof.cu`.
fn kind(dtype: DType) -> u64 {
    match dtype {
        DType::F32 => 0,
        DType::BF16 => 1,
        DType::F16 => 2,
        DType::F64 => 3,
        _ => 4 + u64::from(dtype.size().ilog2()),
    }
}
