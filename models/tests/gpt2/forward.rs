use crate::tiny::{CONTEXT, Tiny};
use indicial_models::{decoder::Decoder, gpt2::Gpt2};

fn load(tiny: &Tiny) -> Gpt2 {
    Gpt2::from_folder(tiny.path(), &indicial::Tensor::from(0).device()).unwrap()
}

/// The logits after `ids`, by plain loops in `f64`.
fn plain(tiny: &Tiny, ids: &[u32]) -> Vec<f64> {
    let weight = |name: &str| -> Vec<f64> {
        tiny.weights[name]
            .1
            .iter()
            .map(|&value| value.into())
            .collect()
    };
    let both = |name: &str| {
        (
            weight(&format!("{name}.weight")),
            weight(&format!("{name}.bias")),
        )
    };
    let add = |a: &[f64], b: &[f64]| -> Vec<f64> { a.iter().zip(b).map(|(a, b)| a + b).collect() };
    let dot = |a: &[f64], b: &[f64]| -> f64 { a.iter().zip(b).map(|(a, b)| a * b).sum() };
    let norm = |name: &str, x: &[f64]| -> Vec<f64> {
        let ((gain, bias), mean) = (both(name), x.iter().sum::<f64>() / 768.0);
        let deviation = (dot(x, x) / 768.0 - mean * mean + 1e-5).sqrt();
        (0..768)
            .map(|c| (x[c] - mean) / deviation * gain[c] + bias[c])
            .collect()
    };
    let linear = |name: &str, x: &[f64]| -> Vec<f64> {
        let (w, b) = both(name);
        (0..b.len())
            .map(|o| b[o] + (0..x.len()).map(|i| x[i] * w[i * b.len() + o]).sum::<f64>())
            .collect()
    };

    let (tokens, positions) = (weight("wte.weight"), weight("wpe.weight"));
    let embed =
        |(t, &id): (usize, &u32)| add(&tokens[id as usize * 768..][..768], &positions[t * 768..]);
    let inputs: Vec<_> = ids.iter().enumerate().map(embed).collect();
    let qkv: Vec<_> = inputs
        .iter()
        .map(|x| linear("h.0.attn.c_attn", &norm("h.0.ln_1", x)))
        .collect();
    let attend = |c: usize| {
        let (head, query) = (c / 64 * 64, &qkv[ids.len() - 1]);
        let weights: Vec<_> = qkv
            .iter()
            .map(|row| (dot(&query[head..][..64], &row[768 + head..]) / 8.0).exp())
            .collect();
        qkv.iter()
            .zip(&weights)
            .map(|(row, weight)| weight * row[1536 + c])
            .sum::<f64>()
            / weights.iter().sum::<f64>()
    };
    let x = add(
        &inputs[ids.len() - 1],
        &linear("h.0.attn.c_proj", &(0..768).map(attend).collect::<Vec<_>>()),
    );
    let gelu = |x: f64| {
        0.5 * x * (1.0 + ((2.0 / std::f64::consts::PI).sqrt() * (x + 0.044_715 * x.powi(3))).tanh())
    };
    let wide: Vec<_> = linear("h.0.mlp.c_fc", &norm("h.0.ln_2", &x))
        .into_iter()
        .map(gelu)
        .collect();
    let last = norm("ln_f", &add(&x, &linear("h.0.mlp.c_proj", &wide)));
    tokens.chunks(768).map(|row| dot(row, &last)).collect()
}

fn assert_close(found: &[f32], expected: impl IntoIterator<Item = f64>) {
    let expected: Vec<_> = expected.into_iter().collect();
    let is_close = found
        .iter()
        .zip(&expected)
        .all(|(&a, b)| (f64::from(a) - b).abs() < 1e-4);
    assert!(
        is_close && found.len() == expected.len(),
        "{found:?}, expected {expected:?}"
    );
}

#[test]
fn logits_match_plain_loops_with_and_without_the_cache() {
    let (tiny, ids) = (Tiny::new(), [3, 0, 7, 7]);
    let (model, expected) = (load(&tiny), plain(&tiny, &ids));
    let mut cache = model.cache(4);
    assert_close(
        &model.forward(&ids, &mut cache).unwrap().to_vec(),
        expected.clone(),
    );
    cache.truncate(2);
    model.forward(&ids[2..3], &mut cache).unwrap();
    assert_close(
        &model.forward(&ids[3..], &mut cache).unwrap().to_vec(),
        expected,
    );
}

#[test]
fn a_long_prompt_gives_the_same_however_it_is_cut() {
    let (model, ids) = (
        load(&Tiny::new()),
        (0..CONTEXT as u32).map(|n| n * n % 7).collect::<Vec<_>>(),
    );
    let whole = model
        .forward(&ids, &mut model.cache(CONTEXT))
        .unwrap()
        .to_vec();
    let mut cache = model.cache(usize::MAX);
    let last = ids
        .chunks(111)
        .map(|piece| model.forward(piece, &mut cache).unwrap())
        .last()
        .unwrap();
    assert_close(&last.to_vec(), whole.into_iter().map(f64::from));

    assert_eq!(
        model.forward(&[1], &mut cache).unwrap_err().to_string(),
        "301 tokens do not fit a cache for 300"
    );
    assert!(
        model
            .forward(&[8], &mut model.cache(1))
            .unwrap_err()
            .to_string()
            .contains("vocabulary")
    );
}
