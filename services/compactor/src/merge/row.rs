//! A row without its values, and the file that it came in.

use std::collections::HashMap;

use bytes::{Buf, BufMut};
use weir_commit::superseded_files::Mark;
use weir_spill::Spill;
use weir_store::{BoxError, DeliveryId, Result};

use crate::merge::positions::RowPosition;

/// A row's identity, with its delivery and file as a place in [`Origins::files`].
pub(crate) type Identity = (u32, u64);

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Row {
    pub(crate) position: RowPosition,
    pub(crate) origin: u32,
    pub(crate) row: u64,
    /// A hash of its key, or of its identity in a table that has none.
    pub(crate) key: u128,
    /// A hash of its values but for its `order`, whichever file they came in; if they were asked for.
    pub(crate) values: u128,
    /// Its `order_by` values, as bytes that sort as the values do.
    pub(crate) order: Box<[u8]>,
    pub(crate) mark: Option<Mark>,
    /// Its [cells](super::fill::cells), if values were asked for and a change may leave some unchanged.
    pub(crate) cells: Vec<u8>,
}

impl Row {
    pub(crate) fn identity(&self) -> Identity {
        (self.origin, self.row)
    }
}

/// By key, and then by identity.
impl Spill for Row {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        key.put_u128(self.key);
        key.put_u32(self.origin);
        key.put_u64(self.row);
        key.put_slice(&self.position.to_bytes());
        value.put_u128(self.values);
        value.put_u8(self.mark.map_or(0, |mark| mark as u8));
        value.put_u32(self.order.len() as u32);
        value.put_slice(&self.order);
        value.put_slice(&self.cells);
        Ok(())
    }

    fn read(mut key: &[u8], mut value: &[u8]) -> Result<Self, BoxError> {
        Ok(Self {
            key: key.try_get_u128()?,
            origin: key.try_get_u32()?,
            row: key.try_get_u64()?,
            position: RowPosition::read(&mut key)?,
            values: value.try_get_u128()?,
            mark: Mark::from_code(value.try_get_u8()?.into()),
            order: {
                let length = value.try_get_u32()? as usize;
                value.split_off(..length).ok_or("a row that is cut short")?.into()
            },
            cells: value.into(),
        })
    }
}

/// The files that rows came in, numbered.
#[derive(Default)]
pub(crate) struct Origins {
    pub(crate) files: Vec<(DeliveryId, String)>,
    numbers: HashMap<(DeliveryId, String), u32>,
}

impl Origins {
    pub(crate) fn number(&mut self, delivery: DeliveryId, source: &str) -> u32 {
        *self.numbers.entry((delivery, source.to_owned())).or_insert_with(|| {
            self.files.push((delivery, source.to_owned()));
            self.files.len() as u32 - 1
        })
    }

    pub(crate) fn find(&self, delivery: DeliveryId, source: &str) -> Option<u32> {
        self.numbers.get(&(delivery, source.to_owned())).copied()
    }

    pub(crate) fn delivery(&self, origin: u32) -> DeliveryId {
        self.files[origin as usize].0
    }
}
