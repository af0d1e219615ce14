//! JPEG and PNG files.

use super::source::{self, refusal};
use crate::{Result, Tensor, raw::RawTensor};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use indicial_shapes::{Dim, Shape};
use std::{fs::File, io::BufReader, path::Path};

/// The most that an image's pixels may take in the file's own colour type.
const MOST_BYTES: u64 = 512 << 20;

/// # Images
impl<H: Dim, W: Dim, C: Dim> Tensor<(H, W, C), u8> {
    /// Decodes a JPEG or PNG file, whatever its extension, to rows, columns and channels.
    ///
    /// A `Const` number of channels converts the image: 1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA. A `Dyn`
    /// takes the file's own. Samples of 16 bits are scaled to 8, and the image is turned as its Exif
    /// orientation says.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or of another format, decodes to more than 512 MiB, or has
    /// another size than the type fixes.
    pub fn load_image(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let decoded = decode(source::open(path)?.0, <(H, W, C)>::DIMS[2]);
        decoded.and_then(source::typed).map_err(|error| error.of_file(path))
    }
}

fn decode(file: File, channels: Option<usize>) -> Result<RawTensor> {
    let damaged = |error: ImageError| refusal(format!("is damaged or cut short: {error}"));
    let reader = ImageReader::new(BufReader::new(file))
        .with_guessed_format()
        .map_err(|error| damaged(error.into()))?;
    if !matches!(reader.format(), Some(ImageFormat::Jpeg | ImageFormat::Png)) {
        return Err(refusal("is not a JPEG or PNG file"));
    }
    let mut decoder = reader.into_decoder().map_err(damaged)?;
    if decoder.total_bytes() > MOST_BYTES {
        let ((width, height), bytes) = (decoder.dimensions(), decoder.total_bytes());
        return Err(refusal(format!(
            "claims {width} by {height} pixels, which take {bytes} bytes; the limit is {MOST_BYTES}"
        )));
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);

    let (height, width) = (image.height() as usize, image.width() as usize);
    let own = image.color().channel_count().into();
    let (samples, channels) = match channels.filter(|count| (1..=4).contains(count)).unwrap_or(own) {
        1 => (image.into_luma8().into_raw(), 1),
        2 => (image.into_luma_alpha8().into_raw(), 2),
        3 => (image.into_rgb8().into_raw(), 3),
        _ => (image.into_rgba8().into_raw(), 4),
    };
    RawTensor::from_vec(samples, &[height, width, channels])
}
