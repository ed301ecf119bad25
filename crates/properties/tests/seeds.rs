//! Every file in `fuzz/seeds`, through its target.

use std::fs;
use std::path::{Path, PathBuf};

use osstream_properties::*;

fn within(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

#[test]
fn every_seed_and_every_past_find_holds() {
    let fuzz = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz");
    for target in within(&fuzz.join("targets")) {
        let name = target.file_stem().unwrap().to_str().unwrap();
        for seed in within(&fuzz.join("seeds").join(name)) {
            // The harness shows this if the test fails.
            println!("{}", seed.display());
            let bytes = fs::read(seed).unwrap();
            let text = || str::from_utf8(&bytes).unwrap();
            match name {
                "dump" => dump(&bytes),
                "ignition" => ignition(text()),
                "image" => image(text()),
                "json" => json(text()),
                "quantity" => quantity(text()),
                "schedule" => schedule(text()),
                "selector" => selector(text()),
                "version" => version(text()),
                "yaml" => yaml(text()),
                "yaml_list" => yaml_list(text()),
                _ => panic!("add the target {name} here"),
            }
        }
    }
}
