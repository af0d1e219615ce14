//! Programs written against release 52ce1b3. Never edit them; see README.md.
#![allow(warnings, clippy::all, clippy::pedantic, clippy::restriction, clippy::nursery)]

mod api {
    mod files;
    mod gradients;
    mod graphs;
    mod methods;
    mod names;
    mod nn;
    mod notation;
    mod runtime;
    mod shapes;
    mod sparse;
    mod support;
    mod tensors;
}

mod examples {
    mod characters;
    mod digits;
    mod fusion;
    #[path = "gpu_rows/main.rs"]
    mod gpu_rows;
    mod heat;
    mod kmeans;
    mod matmul;
    mod paths;
    mod physics;
    mod tour;
}
