//! Shows which kernels a few formulas become: `cargo run --release --example fusion`.

use indicial::{prelude::*, trace};

fn main() {
    let x = tensor!(x[b < 256, i < 512] = sin((index(b) * 7 + index(i)) as f32));
    let (w, bias) = (
        Tensor::<R2<512, 128>>::full(0.01),
        Tensor::<R1<128>>::ones(),
    );

    let (nearest, kernels) = trace(|| {
        let h = tensor!(h[b, o] = gelu(x[b, i] * w[i, o] + bias[o]));
        let normed = tensor! {
            mu[b] = mean[i](x[b, i]);
            var[b] = mean[i](square(x[b, i] - mu[b]));
            normed[b, i] = (x[b, i] - mu[b]) * rsqrt(var[b] + 1e-5)
        };
        // A view, so it is not in the table.
        let heads = tensor!(heads[n < 4, b, d] = normed[b, (n, d)]);
        tensor! {
            distance[a, b] = sum[d](abs(heads[0, a, d] - h[b, d]));
            nearest[a] = argmin[b](distance[a, b])
        }
    });
    println!("{kernels}\n\n{nearest:?}");
}
