//! The protobuf messages that Weir services exchange: package `weir.v1`.
//!
//! Messages carry ids and keys, never rows. Encode and decode them with [`prost::Message`].

include!(concat!(env!("OUT_DIR"), "/weir.v1.rs"));
