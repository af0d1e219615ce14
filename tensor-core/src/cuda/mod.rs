//! Runs plans on an NVIDIA GPU.
//!
//! `steps` hands each step to a driver: `sweep` for maps, rows and scatters, `product` for contractions, and
//! `tile` for other reductions over pairs. A driver fits the passes to the call's sizes with `bind`, which
//! gives a `nest`. `source/` prints that as CUDA C++, and `runtime/` compiles and launches it.

cfg_select! {
    all(feature = "cuda", any(unix, windows)) => {
        mod bind;
        mod nest;
        mod order;
        mod product;
        mod runtime;
        mod source;
        mod split;
        mod steps;
        mod sweep;
        mod tile;

        pub use runtime::{Gpu, Graph};
        pub use steps::Code;
    }
    _ => {
        mod absent;

        pub use absent::{Code, Gpu, Graph};
    }
}
