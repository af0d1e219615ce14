//! Moving tensors and models, and the errors that devices add.

use crate::support::*;
use indicial::{ErrorKind, nn::*, prelude::*};

#[test]
fn device_names_are_parsed() {
    assert_eq!("cpu".parse::<Device>().unwrap(), Device::cpu());
    for name in ["gpu", "cuda:", "cuda:-1", "cpu:0", ""] {
        let error = name.parse::<Device>().unwrap_err();
        assert_eq!(
            error.to_string(),
            format!("`{name}` is not a device; those are cpu, cuda, cuda:1 and so on")
        );
    }
    let error = "cuda:4096".parse::<Device>().unwrap_err();
    assert!(
        error.kind() == ErrorKind::Device
            && error.to_string().starts_with("cannot open cuda:4096: "),
        "{error}"
    );
    assert_eq!(
        Device::cpu()
            .capture(&(), &(), |(), ()| ())
            .unwrap_err()
            .kind(),
        ErrorKind::Unsupported
    );
    assert_eq!(size_of::<Device>(), size_of::<usize>());
}

#[derive(Clone, Module)]
struct Network {
    convolution: Conv1d<Const<3>, Const<8>>,
    norm: BatchNorm<Const<8>>,
    attention: MultiheadAttention<Const<8>>,
    head: Linear<Const<8>, Const<4>>,
}

impl Network {
    fn new(rng: &mut Rng) -> Self {
        Self {
            convolution: Conv1d::new(Const, Const, Window::new([3]).padding([1]), rng)
                .without_bias(),
            norm: BatchNorm::new(Const),
            attention: MultiheadAttention::new(Const, 2, rng),
            head: Linear::new(Const, Const, rng),
        }
    }

    fn loss(&mut self, device: &Device, rng: &mut Rng) -> Tensor<R0> {
        let x = random::<R3<5, 3, 6>>(device, [5, 3, 6], 1).shuffle::<0>(rng);
        let x = self
            .norm
            .forward_train(&self.convolution.forward(&x))
            .transpose::<1, 2>();
        let x = self.attention.forward_causal(&x);
        cross_entropy(
            &self.head.forward(&x).mean::<1>(),
            &Tensor::from([0, 1, 2, 3, 0]).to(device),
        )
    }
}

gpu_tests! {
    fn tensors_and_gradients_cross_between_devices(gpu) {
        assert_eq!((gpu.to_string(), &"cuda".parse::<Device>().unwrap()), ("cuda:0".into(), gpu));
        let x = Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]).to(&Device::cpu()).requires_grad();
        let moved = x.transpose::<0, 1>().to(gpu);
        assert_eq!(format!("{moved:?}"), "Tensor([[1. 3.]\n        [2. 4.]], shape=[2, 2], dtype=f32, device=cuda:0)");
        assert_eq!(moved.as_slice(), None);
        let gradient = moved.square().sum_all().backward().of(&x);
        assert_eq!((gradient.device(), gradient.to_vec()), (Device::cpu(), vec![2.0, 4.0, 6.0, 8.0]));
        if let Ok(other) = Device::cuda(1) {
            assert_eq!((moved.to(&other) + 1.0).to(gpu).to_vec(), [2.0, 4.0, 3.0, 5.0]);
        }
    }

    fn a_model_trains_and_resumes_as_on_the_cpu(gpu) {
        agree(gpu, 1e-4, |on| {
            let (folder, rng) = (tempfile::tempdir().unwrap(), &mut Rng::new(1));
            let (mut network, mut optimizer) = (Network::new(rng), Sgd::new(0.1, 0.9));
            for device in [&Device::cpu(), on, on] {
                nn::to(&mut network, device);
                let mut gradients = network.loss(device, rng).backward();
                clip_gradients(&network, &mut gradients, 0.5);
                optimizer.step(&mut network, &gradients);
                save_training(&network, &optimizer, rng, folder.path().join("state")).unwrap();
                network = Network::new(&mut Rng::new(2));
                nn::to(&mut network, device);
                *rng = load_training(&mut network, &mut optimizer, folder.path().join("state")).unwrap();
            }
            assert_eq!(&network.norm.num_batches_tracked.device(), on);
            network.loss(on, rng)
        });
    }

    fn dropout_drops_the_same_elements_everywhere(gpu) {
        agree(gpu, 1e-6, |on| Dropout::new(0.2).forward(&vector(on, 100, 1), Some(&mut Rng::new(1))));
    }

    fn mistakes_are_named_and_the_device_goes_on(gpu) {
        let (x, host) = (Tensor::from([1i32, 2, 0]).to(gpu), Tensor::from([1i32, 7, 0]).to(&Device::cpu()));
        let error = try_tensor!(y[i] = x[i] + host[i]).unwrap_err();
        assert_eq!(error.to_string(), "`x` is on cuda:0 but `host` is on cpu; move one with `to`");
        assert!(panic_message(|| x.searchsorted(&host, Side::Left)).contains("the edges are on cuda:0 but the values are on cpu"));
        assert!(panic_message(|| x.searchsorted(&x, Side::Left)).contains("out of order at positions 1 and 2"));

        let ids = host.to(gpu);
        let error = try_tensor!(y[i] = x[ids[i]]).unwrap_err();
        assert_eq!(error.to_string(), "position 7 (read from `ids`) is out of range for axis 0 of `x`, whose size is 3");
        assert_eq!(try_tensor!(y[i] = ids[i] / x[i]).unwrap_err().kind(), ErrorKind::DivisionByZero);

        let huge = 1usize << 42;
        let error = try_tensor!(y[i < huge] = x[0] + 1).unwrap_err();
        assert_eq!(error.kind(), ErrorKind::OutOfMemory);
        assert!(error.to_string().ends_with("shape [4398046511104] on cuda:0"), "{error}");
        assert_eq!(tensor!(y[i] = x[x[i]]).to_vec(), [2, 0, 1]);
    }

    fn threads_share_a_device_and_its_tensors(gpu) {
        let w = &matrix(gpu, [40, 40], 0);
        std::thread::scope(|scope| {
            for seed in 1..5 {
                scope.spawn(move || {
                    agree(gpu, 1e-4, |on| (0..20).fold(matrix(on, [40, 40], seed), |x, _| x.matmul(&w.to(on)).softmax::<1>()))
                });
            }
        });
    }
}
