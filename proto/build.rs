//! Generates the message types. protox compiles the `.proto` files, so `protoc` is not needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=weir");
    let descriptors = protox::compile(["weir/v1/events.proto", "weir/v1/work.proto"], ["."])?;
    // Ordered maps make equal messages encode to equal bytes.
    prost_build::Config::new().btree_map(["."]).compile_fds(descriptors)?;
    Ok(())
}
