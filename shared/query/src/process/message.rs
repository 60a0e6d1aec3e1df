//! What the two processes say to each other: a header in JSON and a body, after their lengths.
//!
//! The child is sent its [`Job`](crate::job::Job), and then the id and the bytes of each read.

use std::{
    io::{self, Read},
    ops::Range,
};

use futures::Stream;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use tokio::io::{AsyncRead, AsyncReadExt};

#[derive(Serialize, Deserialize)]
pub(super) enum FromChild {
    Read {
        id: u64,
        key: String,
        range: Range<u64>,
    },
    /// The body is an Arrow IPC stream. The first has no rows, and gives the columns.
    Batch,
    Done,
    Invalid(String),
    Unavailable {
        what: String,
        cause: String,
    },
}

pub(super) fn encode(header: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(header)?)
}

pub(super) fn lengths(header: &[u8], body: &[u8]) -> [u8; 16] {
    ((header.len() as u128) << 64 | body.len() as u128).to_le_bytes()
}

fn buffers(lengths: [u8; 16]) -> [Vec<u8>; 2] {
    let lengths = u128::from_le_bytes(lengths);
    [lengths >> 64, lengths].map(|length| vec![0; length as u64 as usize])
}

/// Waits for the next message.
pub(super) fn read<T: DeserializeOwned>(socket: &mut impl Read) -> io::Result<(T, Vec<u8>)> {
    let mut lengths = [0; 16];
    socket.read_exact(&mut lengths)?;
    let [mut header, mut body] = buffers(lengths);
    socket.read_exact(&mut header)?;
    socket.read_exact(&mut body)?;
    Ok((serde_json::from_slice(&header)?, body))
}

/// The messages of a child, and then an error.
pub(super) fn stream(
    socket: impl AsyncRead + Unpin,
) -> impl Stream<Item = io::Result<(FromChild, Vec<u8>)>> {
    futures::stream::try_unfold(socket, |mut socket| async move {
        let mut lengths = [0; 16];
        socket.read_exact(&mut lengths).await?;
        let [mut header, mut body] = buffers(lengths);
        socket.read_exact(&mut header).await?;
        socket.read_exact(&mut body).await?;
        Ok(Some(((serde_json::from_slice(&header)?, body), socket)))
    })
}
