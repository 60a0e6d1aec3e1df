//! Generates the message types. protox compiles the `.proto` files, so `protoc` is not needed.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=weir");
    let descriptors = protox::compile(["weir/v1/events.proto", "weir/v1/work.proto"], ["."])?;
    // Ordered maps make equal messages encode to equal bytes.
    let mut config = prost_build::Config::new();
    config.btree_map(["."]);
    for printed in [".weir.v1.Published", ".weir.v1.Partition", ".weir.v1.Ledger"] {
        config.type_attribute(printed, "#[derive(serde::Serialize)]");
    }
    config.compile_fds(descriptors)?;
    Ok(())
}
