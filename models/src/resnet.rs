//! ResNet-18, with timm's and torchvision's weight names. Its sizes are `Const`, so rustc knows each of them.

use crate::{picture::Preparation, stored};
use anyhow::Result;
use indicial::{
    nn::{BatchNorm, Conv2d, Linear, Window},
    prelude::*,
};
use std::path::PathBuf;

type Maps<B, const C: usize> = Tensor<(B, Const<C>, Dyn<'h'>, Dyn<'w'>)>;

#[derive(Module)]
pub struct ResNet {
    conv1: Conv2d<Const<3>, Const<64>>,
    bn1: BatchNorm<Const<64>>,
    layer1: Stage<64, 64, Same>,
    layer2: Stage<64, 128>,
    layer3: Stage<128, 256>,
    layer4: Stage<256, 512>,
    fc: Linear<Const<512>, Dyn<'k'>>,
}

#[derive(Module)]
struct Stage<const I: usize, const O: usize, S = Projection<I, O>>(
    Block<I, O, S>,
    Block<O, O, Same>,
);

#[derive(Module)]
struct Block<const I: usize, const O: usize, S> {
    conv1: Conv2d<Const<I>, Const<O>>,
    bn1: BatchNorm<Const<O>>,
    conv2: Conv2d<Const<O>, Const<O>>,
    bn2: BatchNorm<Const<O>>,
    downsample: S,
}

/// The way past a block's convolutions.
trait Skip<const I: usize, const O: usize> {
    const STRIDE: usize;

    fn new(rng: &mut Rng) -> Self;

    fn forward<B: Dim>(&self, x: &Maps<B, I>) -> Maps<B, O>;
}

impl ResNet {
    /// The logits of each image, which may have any size.
    pub fn forward<B: Dim>(
        &self,
        images: &Tensor<(B, Const<3>, impl Dim, impl Dim)>,
    ) -> Tensor<(B, Dyn<'k'>)> {
        let x: Maps<B, 64> = self.bn1.forward(&self.conv1.forward_as(images));
        let x = nn::max_pool2d(&x, Window::new([3, 3]).stride([2, 2]).padding([1, 1])).relu();
        let x = self.layer4.forward(
            &self
                .layer3
                .forward(&self.layer2.forward(&self.layer1.forward(&x))),
        );
        self.fc
            .forward(&tensor!(pooled[b, c] = mean[i, j](x[b, c, i, j])))
    }
}

impl<const I: usize, const O: usize, S: Skip<I, O>> Stage<I, O, S> {
    fn forward<B: Dim>(&self, x: &Maps<B, I>) -> Maps<B, O> {
        self.1.forward(&self.0.forward(x))
    }
}

impl<const I: usize, const O: usize, S: Skip<I, O>> Block<I, O, S> {
    fn forward<B: Dim>(&self, x: &Maps<B, I>) -> Maps<B, O> {
        let y: Maps<B, O> = self.bn1.forward(&self.conv1.forward_as(x)).relu();
        (self.bn2.forward(&self.conv2.forward(&y)) + self.downsample.forward(x)).relu()
    }

    fn new(rng: &mut Rng) -> Self {
        let (conv1, conv2) = (conv(3, S::STRIDE, rng), conv(3, 1, rng));
        Self {
            conv1,
            bn1: BatchNorm::new(Const),
            conv2,
            bn2: BatchNorm::new(Const),
            downsample: S::new(rng),
        }
    }
}

#[derive(Module)]
struct Same;

impl<const C: usize> Skip<C, C> for Same {
    const STRIDE: usize = 1;

    fn new(_: &mut Rng) -> Self {
        Self
    }

    fn forward<B: Dim>(&self, x: &Maps<B, C>) -> Maps<B, C> {
        x.clone()
    }
}

#[derive(Module)]
struct Projection<const I: usize, const O: usize>(Conv2d<Const<I>, Const<O>>, BatchNorm<Const<O>>);

impl<const I: usize, const O: usize> Skip<I, O> for Projection<I, O> {
    const STRIDE: usize = 2;

    fn new(rng: &mut Rng) -> Self {
        Self(conv(1, 2, rng), BatchNorm::new(Const))
    }

    fn forward<B: Dim>(&self, x: &Maps<B, I>) -> Maps<B, O> {
        self.1.forward(&self.0.forward_as(x))
    }
}

fn conv<const I: usize, const O: usize>(
    size: usize,
    stride: usize,
    rng: &mut Rng,
) -> Conv2d<Const<I>, Const<O>> {
    Conv2d::new(
        Const,
        Const,
        Window::new([size; 2])
            .stride([stride; 2])
            .padding([size / 2; 2]),
        rng,
    )
    .without_bias()
}

/// The parts of timm's `config.json` that may vary.
#[derive(serde::Deserialize)]
pub struct Config {
    pub num_classes: usize,
    pub pretrained_cfg: Preparation,
    pub label_names: Option<Vec<String>>,
}

impl ResNet {
    /// A network to be trained.
    pub fn new(classes: usize, rng: &mut Rng) -> Self {
        Self {
            conv1: conv(7, 2, rng),
            bn1: BatchNorm::new(Const),
            layer1: Stage(Block::new(rng), Block::new(rng)),
            layer2: Stage(Block::new(rng), Block::new(rng)),
            layer3: Stage(Block::new(rng), Block::new(rng)),
            layer4: Stage(Block::new(rng), Block::new(rng)),
            fc: Linear::new(Const, Dyn(classes), rng),
        }
    }

    /// Reads `config.json`, and asks for the weights only if that suits. They are frozen.
    pub fn load(file: impl Fn(&str) -> Result<PathBuf>, device: &Device) -> Result<(Self, Config)> {
        let fixed = serde_json::json!({ "architecture": "resnet18", "num_features": 512 });
        let config: Config = stored::config(&file("config.json")?, "models/src/resnet.rs", &fixed)?;
        let mut model = Self::new(config.num_classes, &mut Rng::new(0));
        nn::freeze(&mut model);
        nn::load(&mut model, file("model.safetensors")?)?;
        nn::to(&mut model, device);
        Ok((model, config))
    }
}
