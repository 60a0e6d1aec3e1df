//! Word of a large file on its way to bronze, for a validator in the same process.

use std::sync::Arc;

use futures::stream::{self, BoxStream, StreamExt};
use tokio::sync::broadcast::error::RecvError;
use weir_dataset::DatasetName;
use weir_lake::{ObjectMeta, Path, Stored};

use crate::{
    Dataset, Datasets, Delivery, LandingInput,
    input::{Object, Ranged},
};

/// A smaller file is copied too soon for a head start to matter.
const LARGE_BYTES: u64 = 16 << 20;

/// A copy to bronze that has begun.
#[derive(Debug)]
pub struct Copying {
    /// The dataset that it is for.
    pub dataset: DatasetName,
    /// The file in landing.
    pub object: ObjectMeta,
    /// The delivery that it is expected to become, whose hashes are not known yet.
    pub delivery: Arc<Delivery>,
}

impl Datasets {
    /// The copies that this process begins from now on. Some may be missed.
    pub fn copies(&self) -> BoxStream<'static, Arc<Copying>> {
        let next = |mut copies: tokio::sync::broadcast::Receiver<_>| async move {
            loop {
                match copies.recv().await {
                    Ok(copy) => return Some((copy, copies)),
                    Err(RecvError::Lagged(_)) => {}
                    Err(RecvError::Closed) => return None,
                }
            }
        };
        stream::unfold(self.copies.subscribe(), next).boxed()
    }
}

impl Dataset {
    /// Says that `object` is about to be copied to `key`, and what delivery is `expected` of that.
    pub fn begins_copy(
        &self,
        object: &ObjectMeta,
        key: &Path,
        expected: impl Fn(Stored) -> Delivery,
    ) {
        if object.size >= LARGE_BYTES {
            let (key, size_bytes, blake3) = (key.clone(), object.size, String::new());
            let delivery = expected(Stored { key, size_bytes, blake3, object_version: None });
            let (dataset, delivery) = (self.name.clone(), Arc::new(delivery));
            // An error only says that no validator runs here.
            _ = self.copies.send(Arc::new(Copying { dataset, object: object.clone(), delivery }));
        }
    }

    /// The bytes that are being copied, to be read inside [`weir_lake::blocking`] only.
    pub fn landing_input(&self, copy: &Copying) -> Arc<LandingInput> {
        let label = format!("validating {}", copy.delivery.source());
        let gauge = self.lake.meter().begin(label, copy.object.size);
        let object = Object::Landed(copy.object.clone());
        Arc::new(LandingInput::new(Ranged::new(self.store().clone(), object, gauge)))
    }
}
