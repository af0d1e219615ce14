use crate::support::*;
use indicial::prelude::*;
use std::fs;

fn pixel([row, column, channel]: [usize; 3]) -> u8 {
    [row * 20, column * 15, 200 - row * 5 - column * 5, 255][channel] as u8
}

#[track_caller]
fn check<const H: usize, const W: usize, const C: usize>(
    name: &str,
    expected: impl Fn([usize; 3]) -> u8,
) {
    let found = Tensor::<R3<H, W, C>, u8>::load_image(fixture(name)).unwrap();
    assert_eq!(
        found.to_vec(),
        Tensor::<R3<H, W, C>, u8>::from_fn(expected).to_vec()
    );
}

#[test]
fn the_type_chooses_the_channels() {
    check::<10, 14, 3>("rgb.png", pixel);
    check::<10, 14, 4>("rgb.png", pixel);
    check::<10, 14, 1>("grey_16.png", pixel);
    check::<10, 14, 3>("grey_16.png", |[row, column, _]| pixel([row, column, 0]));
    let own =
        Tensor::<(Dyn<'h'>, Dyn<'w'>, Dyn<'c'>), u8>::load_image(fixture("grey_16.png")).unwrap();
    assert_eq!(own.sizes(), [10, 14, 1]);
}

#[test]
fn sixteen_bits_load_without_loss() {
    let grey = Tensor::<R3<10, 14, 1>, u16>::load_image16(fixture("grey_16.png")).unwrap();
    let widened = Tensor::<R3<10, 14, 1>, u16>::from_fn(|at| u16::from(pixel(at)) * 257);
    assert_eq!(grey.to_vec(), widened.to_vec());
}

#[test]
fn an_image_is_turned_upright() {
    check::<14, 10, 3>("turned.png", |[row, column, channel]| {
        pixel([9 - column, row, channel])
    });
}

#[test]
fn a_jpeg_is_within_rounding_of_pillow_s() {
    let expected = Tensor::<R3<10, 14, 3>, u8>::load_npy(fixture("rgb_jpg.npy"))
        .unwrap()
        .to_vec();
    for name in ["rgb.jpg", "progressive.jpg"] {
        let found = Tensor::<R3<10, 14, 3>, u8>::load_image(fixture(name))
            .unwrap()
            .to_vec();
        assert!(
            found
                .iter()
                .zip(&expected)
                .all(|(a, &b)| a.abs_diff(b) <= 3),
            "{name}"
        );
    }
}

#[test]
fn wrong_sizes_and_faulty_files_are_refused() {
    let load = Tensor::<(Dyn<'h'>, Const<224>, Const<3>), u8>::load_image;
    assert_says(
        &load(fixture("rgb.png")).unwrap_err(),
        &fixture("rgb.png"),
        &["[10, 14, 3], expected [_, 224, 3]"],
    );

    let (png, jpeg) = (
        fs::read(fixture("rgb.png")).unwrap(),
        fs::read(fixture("rgb.jpg")).unwrap(),
    );
    let claiming = |size: u16| {
        let (mut bytes, frame) = (
            jpeg.clone(),
            jpeg.windows(2)
                .position(|marker| marker == [0xFF, 0xC0])
                .unwrap(),
        );
        bytes[frame + 5..][..4].copy_from_slice([size.to_be_bytes(); 2].as_flattened());
        bytes
    };
    for (bytes, text) in [
        (&png[..png.len() / 2], "cut short"),
        (&jpeg[..jpeg.len() - 30], "cut short"),
        (&claiming(60_000), "claims 60000 by 60000 pixels"),
        (&claiming(9000), "claims 9000 by 9000 pixels"),
        (b"GIF89a and so on", "is not a JPEG or PNG file"),
        (
            b"version https://git-lfs.github.com/spec/v1",
            "git-lfs pointer",
        ),
    ] {
        let file = Scratch::new("image.png", bytes);
        assert_says(&load(file.path.clone()).unwrap_err(), &file.path, &[text]);
    }
}
