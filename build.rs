//! Compiles the schema in `protos/`, with no need for `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=protos");
    Ok(prost_build::compile_fds(protox::compile(["perfetto.proto"], ["protos"])?)?)
}
