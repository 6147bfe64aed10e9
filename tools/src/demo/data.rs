//! Labelled images, from IDX files.

use std::path::Path;

use tensorweir::custom::{bail, ensure};
use tensorweir::io::idx;
use tensorweir::{DType, Result, Tensor};

/// Two poolings halve each side twice.
const SMALLEST_SIDE: usize = 4;

pub struct Examples {
    /// `uint8`, shaped `[count, height, width]`.
    images: Tensor,
    labels: Vec<u8>,
}

pub struct Data {
    pub train: Examples,
    pub test: Examples,
}

impl Data {
    pub fn embedded() -> Result<Data> {
        macro_rules! embedded {
            ($name:literal) => {
                idx::from_bytes(include_bytes!(concat!("../../data/", $name, "-ubyte.gz")))?
            };
        }
        Ok(Data {
            train: Examples::new(embedded!("train-images-idx3"), &embedded!("train-labels-idx1"))?,
            test: Examples::new(embedded!("t10k-images-idx3"), &embedded!("t10k-labels-idx1"))?,
        })
    }

    pub fn read(folder: &Path) -> Result<Data> {
        ensure!(folder.is_dir(), NotFound, "{} is not a folder", folder.display());
        let part = |part: &str| {
            let (images, labels) = (read_file(folder, part, "images", 3)?, read_file(folder, part, "labels", 1)?);
            Examples::new(images, &labels).map_err(|error| error.context(folder.join(format!("{part}-*")).display()))
        };
        let data = Data { train: part("train")?, test: part("t10k")? };
        let (train, test, folder) = (data.train.image_size(), data.test.image_size(), folder.display());
        ensure!(train == test, InvalidArgument, "{folder}: training images are {train:?}, but test images {test:?}");
        Ok(data)
    }

    pub fn class_count(&self) -> usize {
        usize::from(self.train.labels.iter().chain(&self.test.labels).copied().max().unwrap_or(0)) + 1
    }

    /// Tells one training set from another. It is FNV-1a of the labels and the first image, which never changes, as a
    /// number kept in checkpoints must not.
    pub fn fingerprint(&self) -> Result<i64> {
        let [height, width] = self.train.image_size();
        let bytes = self.train.labels.iter().chain(&self.train.images.as_bytes()?[..height * width]);
        Ok(bytes.fold(0xcbf2_9ce4_8422_2325_u64, |hash, &byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3))
            as i64)
    }
}

/// Unpacking tools give these files either of two spellings.
fn read_file(folder: &Path, part: &str, kind: &str, rank: usize) -> Result<Tensor> {
    let names =
        ["-", "."].map(|joint| ["", ".gz"].map(|suffix| format!("{part}-{kind}{joint}idx{rank}-ubyte{suffix}")));
    match names.as_flattened().iter().map(|name| folder.join(name)).find(|path| path.is_file()) {
        Some(path) => idx::read(path),
        None => bail!(NotFound, "{} has no file {}, gzipped or not", folder.display(), names[0][0]),
    }
}

impl Examples {
    fn new(images: Tensor, labels: &Tensor) -> Result<Examples> {
        let (shape, dtype) = (images.shape(), images.dtype());
        let are_images = dtype == DType::U8 && shape.rank() == 3 && shape[1].min(shape[2]) >= SMALLEST_SIDE;
        ensure!(
            are_images,
            InvalidArgument,
            "the images are {dtype}{shape}, not uint8[count, height, width] of 4x4 or more"
        );
        ensure!(shape[0] > 0, InvalidArgument, "there are no images");
        let fit = *labels.shape() == [shape[0]];
        ensure!(fit, InvalidArgument, "there are {} images, but the labels have shape {}", shape[0], labels.shape());
        Ok(Examples { labels: labels.convert(DType::U8)?.to_vec()?, images })
    }

    pub fn len(&self) -> usize {
        self.labels.len()
    }

    pub fn image_size(&self) -> [usize; 2] {
        [self.images.shape()[1], self.images.shape()[2]]
    }

    /// The images as they are stored, and their labels.
    pub fn arrays(&self) -> (Tensor, Tensor) {
        (self.images.clone(), self.labels.clone().into())
    }

    /// The chosen images scaled to 0..1, and their labels.
    pub fn batch(&self, chosen: &[usize]) -> Result<[Tensor; 2]> {
        let ([height, width], pixels) = (self.image_size(), self.images.as_bytes()?);
        let images = Tensor::build([chosen.len(), height, width, 1], |cells: &mut [f32]| {
            for (image, &index) in cells.chunks_mut(height * width).zip(chosen) {
                let source = &pixels[index * height * width..];
                image.iter_mut().zip(source).for_each(|(cell, &pixel)| *cell = f32::from(pixel) / 255.0);
            }
        })?;
        Ok([images, chosen.iter().map(|&index| i64::from(self.labels[index])).collect::<Vec<_>>().into()])
    }
}
