//! What must hold of the parsers for any input. Each function panics where it does not, and is the
//! body of the target of the same name in `fuzz/`. Never shipped.

/// Compiled once, and matched against a whole text.
macro_rules! grammar {
    ($pattern:expr) => {{
        static COMPILED: std::sync::OnceLock<regex_lite::Regex> = std::sync::OnceLock::new();
        COMPILED.get_or_init(|| regex_lite::Regex::new(&format!("^(?:{})$", $pattern)).unwrap())
    }};
}

mod dumps;
mod ignition;
mod images;
mod values;
mod versions;

pub use dumps::{dump, json, yaml, yaml_list};
pub use ignition::ignition;
pub use images::image;
pub use values::{quantity, schedule, selector};
pub use versions::version;
