//! Embeddings, for the Projector tab, which reads plain files beside the event file.

use std::fmt::Display;
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use tensorweir_core::proto::projector::{EmbeddingInfo, ProjectorConfig, SpriteMetadata};
use tensorweir_core::storage::{self, write_atomically};
use tensorweir_core::{Bytes, Code, DType, Result, Tensor, bail, ensure, error};
use tensorweir_ops::summary::payload;

use super::FileWriter;

const CONFIG: &str = "projector_config.pbtxt";
/// The Projector refuses a sheet of thumbnails with a longer side.
const LARGEST_SPRITE: usize = 8192;

/// Points for the Projector tab, with what to show for each.
#[derive(Clone, Debug)]
pub struct Embedding {
    vectors: Tensor,
    columns: Vec<(String, Vec<String>)>,
    thumbnails: Option<Tensor>,
}

impl Embedding {
    /// One point for each row of a matrix of finite numbers.
    pub fn new(vectors: impl Into<Tensor>) -> Embedding {
        Embedding { vectors: vectors.into(), columns: Vec::new(), thumbnails: None }
    }

    /// Adds a column with a label for each point, by which to search and colour. A lone column shows as "label".
    ///
    /// The file's format has no escapes and skips blank lines. So tabs and line breaks show as `\t`, `\n` and `\r`, and
    /// if all of a point's labels are blank, they show in quotes.
    #[must_use]
    pub fn labels(mut self, column: &str, labels: impl IntoIterator<Item = impl Display>) -> Embedding {
        self.columns.push((column.to_owned(), labels.into_iter().map(|label| label.to_string()).collect()));
        self
    }

    /// Draws each point as its image of `[points, height, width]` or `[points, height, width, channels]`. Floats are
    /// scaled as by `summary::image`. It needs the `image-codecs` feature.
    #[must_use]
    pub fn thumbnails(mut self, images: impl Into<Tensor>) -> Embedding {
        self.thumbnails = Some(images.into());
        self
    }

    /// Checks and encodes everything before any file is touched.
    fn encode(&self) -> Result<Encoded> {
        let shape = self.vectors.shape();
        let [points @ (1..), width @ (1..)] = shape[..] else {
            bail!(InvalidArgument, "the vectors must be a matrix with elements, not of shape {shape}");
        };
        let vectors = self.vectors.convert(DType::F32)?;
        if let Some(index) = vectors.as_slice::<f32>()?.iter().position(|value| !value.is_finite()) {
            bail!(InvalidArgument, "point {} has a NaN or an infinity", index / width);
        }
        let sprite = self.thumbnails.as_ref().map(|images| sprite(images, points)).transpose()?;
        Ok(Encoded { metadata: self.metadata(points)?, vectors, sprite })
    }

    fn metadata(&self, points: usize) -> Result<Option<String>> {
        for (column, labels) in &self.columns {
            let count = labels.len();
            ensure!(count == points, InvalidArgument, "column {column:?} has {count} labels for {points} points");
        }
        // The Projector knows a heading by its tab, so a lone column must have none.
        let heading = (self.columns.len() > 1).then(|| line(self.columns.iter().map(|(name, _)| name)));
        let rows = (0..points).map(|point| line(self.columns.iter().map(|(_, labels)| &labels[point])));
        Ok((!self.columns.is_empty()).then(|| heading.into_iter().chain(rows).collect()))
    }
}

struct Encoded {
    vectors: Tensor,
    metadata: Option<String>,
    /// A PNG file, and the width and height of one thumbnail.
    sprite: Option<(Bytes, [u32; 2])>,
}

fn line<'a>(cells: impl Iterator<Item = &'a String>) -> String {
    let cells: Vec<_> = cells.map(|cell| cell.replace('\t', r"\t").replace('\n', r"\n").replace('\r', r"\r")).collect();
    // JavaScript counts a byte-order mark as white space.
    let is_blank = cells.iter().flat_map(|cell| cell.chars()).all(|c| c.is_whitespace() || c == '\u{feff}');
    if is_blank { format!("\"{}\"\n", cells.join("\"\t\"")) } else { cells.join("\t") + "\n" }
}

/// Lays the images out row by row, in as many rows as columns.
fn sprite(images: &Tensor, points: usize) -> Result<(Bytes, [u32; 2])> {
    let shape = images.shape();
    let fits = matches!(shape.rank(), 3 | 4) && shape[0] == points;
    ensure!(fits, InvalidArgument, "thumbnails must be [{points}, height, width] or with channels, not {shape}");
    let pixels = |index| payload::pixels(&images.rows(index..index + 1)?.reshape(&shape[1..])?, payload::RED);
    let (height, width, channels) = (shape[1], shape[2], pixels(0)?.shape()[2]);
    let side = (points - 1).isqrt() + 1;
    ensure!(
        side.saturating_mul(height.max(width)) <= LARGEST_SPRITE,
        InvalidArgument,
        "{points} thumbnails of {height}×{width} exceed the Projector's sheet of {LARGEST_SPRITE}×{LARGEST_SPRITE}"
    );
    let mut sheet = Tensor::try_zeros(DType::U8, [side * height, side * width, channels])?;
    let (cells, row_length) = (sheet.as_mut_slice::<u8>()?, width * channels);
    for index in 0..points {
        for (y, row) in pixels(index)?.as_slice::<u8>()?.chunks(row_length).enumerate() {
            let start = ((index / side * height + y) * side + index % side) * row_length;
            cells[start..][..row_length].copy_from_slice(row);
        }
    }
    Ok((payload::png(&sheet)?, [width as u32, height as u32]))
}

impl Encoded {
    /// Writes into `subfolder` of the run's folder. The paths that come back are relative, so that a run can be moved.
    fn write(&self, run: &Path, subfolder: &str) -> Result<EmbeddingInfo> {
        storage::create_folder(run.join(subfolder))?;
        let save = |name: &str, contents: &[u8]| {
            let path = format!("{subfolder}{name}");
            write_atomically(run.join(&path), |file| file.write_all(contents)).map(|()| path)
        };
        let (values, shape) = (self.vectors.as_slice::<f32>()?, self.vectors.shape());
        let tensor_path = format!("{subfolder}tensors.tsv");
        write_atomically(run.join(&tensor_path), |file| {
            let ends = (1..).map(|count| if count % shape[1] == 0 { '\n' } else { '\t' });
            values.iter().zip(ends).try_for_each(|(value, end)| write!(file, "{value:?}{end}"))
        })?;
        let tensor_shape = shape.iter().map(|&size| size as u32).collect();
        let mut info = EmbeddingInfo { tensor_path, tensor_shape, ..EmbeddingInfo::default() };
        if let Some(metadata) = &self.metadata {
            info.metadata_path = save("metadata.tsv", metadata.as_bytes())?;
        }
        if let Some((png, size)) = &self.sprite {
            info.sprite = Some(SpriteMetadata { image_path: save("sprite.png", png)?, single_image_dim: size.into() });
        }
        Ok(info)
    }
}

impl FileWriter {
    /// Writes an embedding for the Projector tab at once. It replaces any of the same name in this folder.
    pub fn add_embedding(&self, name: &str, embedding: &Embedding) -> Result<()> {
        // Writers of one folder share its list of embeddings.
        static EDITING: Mutex<()> = Mutex::new(());

        ensure!(!name.is_empty(), InvalidArgument, "an embedding needs a name");
        let encoded = embedding.encode().map_err(|error| error.context(format!("embedding {name:?}")))?;
        let (events, _editing) = (self.path(), EDITING.lock().unwrap_or_else(PoisonError::into_inner));
        let run = storage::folder_of(&events);
        let path = run.join(CONFIG);
        let mut config = match storage::read(&path) {
            Err(error) if error.code() == Code::NotFound => ProjectorConfig::default(),
            file => ProjectorConfig::from_text(&file?).map_err(|error| error.context(path.display()))?,
        };
        let place = config.embeddings.iter().position(|other| other.tensor_name == name);
        config.embeddings.retain(|other| other.tensor_name != name);
        let is_free = |folder: &String| config.embeddings.iter().all(|other| !other.tensor_path.starts_with(folder));
        let subfolder = (0..=config.embeddings.len()).map(|number| format!("projector/{number}/")).find(is_free);
        let subfolder = subfolder.ok_or_else(|| error!(Internal, "no folder is free for embedding {name:?}"))?;
        let info = EmbeddingInfo { tensor_name: name.to_owned(), ..encoded.write(run, &subfolder)? };
        config.embeddings.insert(place.unwrap_or(config.embeddings.len()), info);
        let text = config.to_text()?;
        write_atomically(path, |file| file.write_all(text.as_bytes()))
    }
}
