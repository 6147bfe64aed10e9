//! Making the client of a bucket.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::time::Duration;

use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::gcp::{GoogleCloudStorageBuilder, GoogleConfigKey};
use object_store::{ClientConfigKey, ObjectStore, RetryConfig};

/// It is not `Debug`, so that keys never reach a log.
pub(super) struct Settings {
    pub access: Access,
    pub endpoint: Option<String>,
    pub region: Option<String>,
    pub timeout: Duration,
}

pub(super) enum Access {
    S3Keys { id: String, secret: String },
    S3Anonymous,
    S3Environment,
    GcsKey(String),
    GcsAnonymous,
    GcsEnvironment,
}

impl Settings {
    pub fn connect(&self, bucket: &str) -> io::Result<Arc<dyn ObjectStore>> {
        // This leaves alone a provider that the program has chosen.
        #[allow(
            deprecated,
            reason = "ring lacks post-quantum key exchange, but the alternative is a far heavier build"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let (s3, gcs) = (AmazonS3Builder::new(), GoogleCloudStorageBuilder::new());
        match &self.access {
            Access::S3Keys { id, secret } => self.s3(bucket, s3.with_access_key_id(id).with_secret_access_key(secret)),
            Access::S3Anonymous => self.s3(bucket, s3.with_skip_signature(true)),
            Access::S3Environment => self.s3(bucket, AmazonS3Builder::from_env()),
            Access::GcsKey(key) => self.gcs(bucket, gcs.with_service_account_key(key)),
            // Without a token, the builder would read the default credentials.
            Access::GcsAnonymous => self.gcs(bucket, gcs.with_bearer_token("").with_skip_signature(true)),
            Access::GcsEnvironment => self.gcs(bucket, GoogleCloudStorageBuilder::from_env()),
        }
    }

    fn s3(&self, bucket: &str, mut builder: AmazonS3Builder) -> io::Result<Arc<dyn ObjectStore>> {
        use AmazonS3ConfigKey::{Client, Endpoint, Region, S3Endpoint};
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_config(S3Endpoint, endpoint);
        }
        if let Some(region) = &self.region {
            builder = builder.with_config(Region, region);
        }
        let endpoint = builder.get_config_value(&S3Endpoint).or(builder.get_config_value(&Endpoint));
        let builder =
            self.client_options(endpoint)?.fold(builder, |it, (key, value)| it.with_config(Client(key), value));
        Ok(Arc::new(builder.with_bucket_name(bucket).with_retry(self.retries()).build().map_err(misconfigured)?))
    }

    fn gcs(&self, bucket: &str, mut builder: GoogleCloudStorageBuilder) -> io::Result<Arc<dyn ObjectStore>> {
        use GoogleConfigKey::{BaseUrl, Client};
        if let Some(endpoint) = &self.endpoint {
            builder = builder.with_base_url(endpoint.trim_end_matches('/'));
        }
        let endpoint = builder.get_config_value(&BaseUrl);
        let builder =
            self.client_options(endpoint)?.fold(builder, |it, (key, value)| it.with_config(Client(key), value));
        Ok(Arc::new(builder.with_bucket_name(bucket).with_retry(self.retries()).build().map_err(misconfigured)?))
    }

    fn client_options(&self, endpoint: Option<String>) -> io::Result<impl Iterator<Item = (ClientConfigKey, String)>> {
        // The client panics on a request whose URL is malformed.
        let is_url = |text: &str| {
            text.bytes().all(|byte| byte.is_ascii_graphic() && !b"\"<>\\^`{|}".contains(&byte))
                && (text.starts_with("http://") || text.starts_with("https://"))
                && reqwest::Url::parse(text).is_ok()
        };
        if let Some(endpoint) = endpoint.as_ref().filter(|endpoint| !is_url(endpoint)) {
            return Err(misconfigured(format!("the endpoint {endpoint:?} is not an http:// or https:// URL")));
        }
        let timeout = (ClientConfigKey::Timeout, format!("{}ms", self.timeout.as_millis().min(u32::MAX.into())));
        let plain = endpoint.filter(|endpoint| endpoint.starts_with("http://"));
        Ok(plain.map(|_| (ClientConfigKey::AllowHttp, "true".to_owned())).into_iter().chain([timeout]))
    }

    fn retries(&self) -> RetryConfig {
        RetryConfig { max_retries: 10, retry_timeout: self.timeout, ..RetryConfig::default() }
    }
}

fn misconfigured(cause: impl Into<Box<dyn std::error::Error + Send + Sync>>) -> io::Error {
    io::Error::new(ErrorKind::InvalidInput, cause)
}
