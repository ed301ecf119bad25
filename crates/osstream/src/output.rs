//! Results and progress as text for people.

pub mod fleet;
pub mod heartbeat;
pub mod markdown;
pub mod plan;
pub mod progress;
pub mod sarif;
pub mod status;

use comfy_table::{Table, presets};

use crate::terminal::plain;

/// Columns as kubectl prints them, each line behind `indent`.
pub fn table(indent: &str, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(header);
    for row in rows {
        table.add_row(row.iter().map(|cell| plain(cell)));
    }
    table.column_iter_mut().for_each(|column| {
        column.set_padding((0, 3));
    });
    table.lines().map(|line| format!("{indent}{}\n", line.trim_end())).collect()
}
