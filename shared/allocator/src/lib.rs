//! The memory allocator of the Weir binary.
//!
//! Every allocation passes through code of the crate that declares it. So that is not the binary's
//! own crate, which is built without optimisation.

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;
