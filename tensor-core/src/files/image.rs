//! JPEG and PNG files.

use super::{
    elements::failure,
    source::{self, refusal},
};
use crate::files::source::Blame;
use crate::{DType, Element, Result, Tensor, fallible, raw::RawTensor};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};
use indicial_shapes::{Dim, Shape};
use std::{
    fs::File,
    io::{Cursor, Read},
    path::Path,
};

/// The most that a file may take, and its pixels in the file's own colour type.
const MOST_BYTES: u64 = 512 << 20;

/// # Images
impl<H: Dim, W: Dim, C: Dim> Tensor<(H, W, C), u8> {
    /// Decodes a JPEG or PNG file, whatever its extension, to rows, columns and channels.
    ///
    /// A `Const` number of channels converts the image: 1 is grey, 2 grey and alpha, 3 RGB and 4 RGBA. A `Dyn`
    /// takes the file's own. Samples of 16 bits are scaled to 8; [`load_image16`](Tensor::load_image16) keeps them.
    /// Grey has the weights
    /// of Rec. 709, not Pillow's. The image is turned as its Exif orientation says.
    ///
    /// # Errors
    /// If the file cannot be read, is damaged or of another format, decodes to more than 512 MiB, or has
    /// another size than the type fixes.
    pub fn load_image(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref())
    }
}

impl<H: Dim, W: Dim, C: Dim> Tensor<(H, W, C), u16> {
    /// [`load_image`](Tensor::load_image) with samples of 16 bits, which a PNG may have. Those of 8 bits are scaled up, so
    /// 255 becomes 65535.
    ///
    /// # Errors
    /// As that has.
    pub fn load_image16(path: impl AsRef<Path>) -> Result<Self> {
        load(path.as_ref())
    }
}

fn load<S: Shape, E: Element>(path: &Path) -> Result<Tensor<S, E>> {
    let (file, len) = source::open(path)?;
    let decoded = decode(file, len, S::DIMS[2], E::DTYPE);
    decoded
        .and_then(source::typed)
        .map_err(|error| error.of_file(path))
}

fn decode(mut file: File, len: u64, channels: Option<usize>, dtype: DType) -> Result<RawTensor> {
    if len > MOST_BYTES {
        return Err(refusal(format!(
            "has {len} bytes; the limit for an image is {MOST_BYTES}"
        )));
    }
    let mut bytes = fallible::reserved(len as usize, "bytes of the file")
        .map_err(|error| error.because("cannot be read"))?;
    file.read_to_end(&mut bytes).map_err(failure)?;
    // A JPEG spends a bit or more on 64 pixels. A PNG spends one on each, and deflates that 1032 times at most.
    let (format, most_pixels) = match image::guess_format(&bytes) {
        Ok(ImageFormat::Jpeg) if !reaches_its_end(&bytes) => {
            return Err(refusal("is damaged or cut short"));
        }
        Ok(format @ ImageFormat::Jpeg) => (format, len * 8 * 64),
        Ok(format @ ImageFormat::Png) => (format, len * 8 * 1032),
        _ => return Err(refusal("is not a JPEG or PNG file")),
    };
    let damaged = |error: ImageError| refusal(format!("is damaged or cut short: {error}"));
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format)
        .into_decoder()
        .map_err(damaged)?;
    let ((width, height), needed) = (decoder.dimensions(), decoder.total_bytes());
    let claim = |fault| {
        Err(refusal(format!(
            "claims {width} by {height} pixels, which {fault}"
        )))
    };
    if u64::from(width) * u64::from(height) > most_pixels {
        return claim(format!("its {len} bytes cannot hold"));
    }
    if needed > MOST_BYTES {
        return claim(format!("take {needed} bytes; the limit is {MOST_BYTES}"));
    }
    // The image crate aborts if it cannot get its buffers: the decoded one, and a turned or converted copy.
    let most_used =
        needed + needed.max(4 * dtype.size() as u64 * u64::from(width) * u64::from(height));
    fallible::reserved::<u8>(most_used as usize, "bytes of pixels")
        .map_err(|error| error.because("cannot be read"))?;
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    image.apply_orientation(orientation);

    let (height, width) = (image.height() as usize, image.width() as usize);
    let own = image.color().channel_count().into();
    let channels = channels
        .filter(|count| (1..=4).contains(count))
        .unwrap_or(own);
    let sizes = &[height, width, channels];
    match (channels, dtype) {
        (1, DType::U8) => RawTensor::from_vec(image.into_luma8().into_raw(), sizes),
        (2, DType::U8) => RawTensor::from_vec(image.into_luma_alpha8().into_raw(), sizes),
        (3, DType::U8) => RawTensor::from_vec(image.into_rgb8().into_raw(), sizes),
        (_, DType::U8) => RawTensor::from_vec(image.into_rgba8().into_raw(), sizes),
        (1, _) => RawTensor::from_vec(image.into_luma16().into_raw(), sizes),
        (2, _) => RawTensor::from_vec(image.into_luma_alpha16().into_raw(), sizes),
        (3, _) => RawTensor::from_vec(image.into_rgb16().into_raw(), sizes),
        _ => RawTensor::from_vec(image.into_rgba16().into_raw(), sizes),
    }
}

/// Whether a JPEG has its end marker. The decoder would fill the rest of a cut one with grey.
fn reaches_its_end(jpeg: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    // Segments are skipped whole, because one may hold a thumbnail with markers of its own.
    let mut rest = &jpeg[2..];
    loop {
        rest = match *rest {
            [0xFF, START_OF_SCAN, ..] => return rest.windows(2).any(|pair| pair == END_OF_IMAGE),
            [0xFF, 0xC0..=0xFE, high, low, ..] => rest
                .get(2 + usize::from(u16::from_be_bytes([high, low]))..)
                .unwrap_or_default(),
            [_, ..] => &rest[1..],
            [] => return false,
        };
    }
}
