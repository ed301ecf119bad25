//! The modules of `core` import in one direction only.

use std::path::{Path, PathBuf};

/// Each module may import only those before it.
const LAYERS: &str = "text quantity merge_patch profile boot_image distribution machine_template \
    node_image model stream update_order finding policy pool spec placement checks migration plan \
    status";

fn sources(path: PathBuf) -> Vec<PathBuf> {
    match path.read_dir() {
        Ok(entries) => entries.flat_map(|entry| sources(entry.unwrap().path())).collect(),
        Err(_) => vec![path],
    }
}

#[test]
fn no_module_imports_a_later_one() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let layer = |name: &str| {
        let layer = LAYERS.split_whitespace().position(|it| it == name);
        layer.unwrap_or_else(|| panic!("module {name:?} is not in LAYERS"))
    };
    for file in sources(root.clone()).into_iter().filter(|file| *file != root.join("lib.rs")) {
        let module = file.strip_prefix(&root).unwrap().iter().next().unwrap().to_str().unwrap();
        let module = module.trim_end_matches(".rs");
        let text = std::fs::read_to_string(&file).unwrap();
        for path in text.split("crate::").skip(1) {
            let imported = path.split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap();
            assert!(layer(imported) <= layer(module), "{} imports {imported}", file.display());
        }
    }
}
