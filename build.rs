use std::{env, error::Error, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    let out_dir = PathBuf::from(env::var("OUT_DIR")?);
    tonic_prost_build::configure()
        .build_server(env::var_os("CARGO_FEATURE_SERVER").is_some())
        .codec_path("crate::proto::SmallCodec")
        .file_descriptor_set_path(out_dir.join("descriptors.bin"))
        .compile_protos(
            &[
                "proto/sidelock/v1/lock.proto",
                "proto/sidelock/v1/election.proto",
                "proto/sidelock/v1/inspect.proto",
                "proto/sidelock/v1/session.proto",
                "proto/sidelock/v1/partition.proto",
                "proto/sidelock/v1/once.proto",
            ],
            &["proto"],
        )?;
    Ok(())
}
