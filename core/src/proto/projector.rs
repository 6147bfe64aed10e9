//! The list of embeddings that TensorBoard's Projector tab reads from `projector_config.pbtxt`.

use prost::Message;

use super::text;
use crate::{Result, error};

#[derive(Clone, PartialEq, Message)]
pub struct ProjectorConfig {
    #[prost(string, tag = "1")]
    pub model_checkpoint_path: String,
    #[prost(message, repeated, tag = "2")]
    pub embeddings: Vec<EmbeddingInfo>,
    #[prost(string, tag = "3")]
    pub model_checkpoint_dir: String,
}

impl ProjectorConfig {
    pub fn from_text(file: &[u8]) -> Result<ProjectorConfig> {
        let content = text::as_text(file).ok_or_else(|| error!(DataLoss, "this is not text"))?;
        let binary = text::to_binary(&content, &text::PROJECTOR_CONFIG);
        let binary = binary.map_err(|error| error!(DataLoss, "{}", error.message()))?;
        ProjectorConfig::decode(&binary[..]).map_err(|cause| error!(DataLoss, "{cause}"))
    }

    pub fn to_text(&self) -> Result<String> {
        let mut file = String::new();
        let printed = text::print(&self.encode_to_vec(), &text::PROJECTOR_CONFIG, &mut file);
        printed.map(|()| file).map_err(|_| error!(Internal, "the list of embeddings has no text form"))
    }
}

#[derive(Clone, PartialEq, Message)]
pub struct EmbeddingInfo {
    #[prost(string, tag = "1")]
    pub tensor_name: String,
    #[prost(string, tag = "2")]
    pub metadata_path: String,
    #[prost(string, tag = "3")]
    pub bookmarks_path: String,
    #[prost(uint32, repeated, tag = "4")]
    pub tensor_shape: Vec<u32>,
    #[prost(message, optional, tag = "5")]
    pub sprite: Option<SpriteMetadata>,
    #[prost(string, tag = "6")]
    pub tensor_path: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct SpriteMetadata {
    #[prost(string, tag = "1")]
    pub image_path: String,
    /// Width, then height.
    #[prost(uint32, repeated, tag = "2")]
    pub single_image_dim: Vec<u32>,
}
