//! Reads from the API server itself, for the few decisions that lagging records must not make.

use std::time::Duration;

use fairlead_api::Tenant;
use fairlead_runtime::Key;
use k8s_openapi::api::core::v1::Secret;
use kube::{Api, Client};
use tokio::time::timeout;
use tonic::Status;

use crate::cache::SecretRecord;

pub const DEADLINE: Duration = Duration::from_secs(5);

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("{0}")]
    Failed(Box<kube::Error>),
    #[error("the API server did not answer")]
    Silent,
}

impl From<ReadError> for Status {
    fn from(cause: ReadError) -> Self {
        Status::unavailable(format!("the hub cannot read from its API server: {cause}"))
    }
}

pub async fn tenant(client: &Client, name: &str) -> Result<Option<Tenant>, ReadError> {
    read(Api::all(client.clone()).get_opt(name)).await
}

pub async fn secret(client: &Client, key: &Key) -> Result<Option<SecretRecord>, ReadError> {
    let secrets = Api::<Secret>::namespaced(client.clone(), &key.namespace);
    Ok(read(secrets.get_opt(&key.name)).await?.map(SecretRecord::from))
}

async fn read<T>(request: impl Future<Output = kube::Result<T>>) -> Result<T, ReadError> {
    timeout(DEADLINE, request).await.map_err(|_| ReadError::Silent)?.map_err(|cause| ReadError::Failed(cause.into()))
}
