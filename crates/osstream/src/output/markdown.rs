//! `-o markdown`, for a ticket or a pull request. Text from outside never becomes markup.

use osstream_core::finding::{Finding, Severity};
use osstream_core::plan::{Checked, Fleet, PlanReport};
use osstream_core::text::some_of;

use super::plan::time;
use crate::terminal::escape_controls;

/// For text within a line or a cell. Escaping `:` and `@` keeps addresses from becoming links.
fn text(raw: &str) -> String {
    let (raw, mut escaped) = (escape_controls(raw), String::new());
    for (at, c) in raw.char_indices() {
        let starts_link = raw[at..].starts_with("://") || (c == '.' && raw[..at].ends_with("www"));
        escaped.extend((starts_link || r"\`*_[]<>|#&~!@$".contains(c)).then_some('\\'));
        escaped.push(c);
    }
    escaped
}

fn code(raw: &str) -> String {
    let longest = raw.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let (fence, gap) = ("`".repeat(longest + 1), if longest > 0 { " " } else { "" });
    format!("{fence}{gap}{}{gap}{fence}", escape_controls(raw))
}

fn table(header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let line = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let capitalized = |word: &&str| word[..1].to_owned() + &word[1..].to_lowercase();
    let head = [header.iter().map(capitalized).collect(), vec!["---".to_owned(); header.len()]];
    let rows = rows.into_iter().map(|row| row.iter().map(|cell| text(cell)).collect());
    head.into_iter().chain(rows).map(line).collect()
}

fn item(finding: &Finding, place: Option<String>) -> String {
    let label = if finding.accepted { "accepted".into() } else { finding.severity.to_string() };
    let place = place.map(|place| format!(" in {}", text(&place))).unwrap_or_default();
    let mut item = format!("- **{label}** `{}`{place}: {}\n", finding.id, text(&finding.message));
    item.extend(finding.reason.iter().map(|reason| format!("  - Reason: {}\n", text(reason))));
    let needs_action = finding.severity <= Severity::Warning || finding.leaves_verdict_open();
    if needs_action && !finding.accepted && !finding.fix.is_empty() {
        item += &format!("  - Fix: {}\n", code(&finding.fix));
    }
    item
}

fn joined(mut sections: Vec<String>) -> String {
    sections.retain(|section| !section.is_empty());
    sections.join("\n")
}

pub fn plans(reports: &[PlanReport]) -> String {
    let plan = |report: &PlanReport| {
        let [pool, to] =
            [&report.pool, &report.to].map(|it| text(it.as_deref().unwrap_or_default()));
        let duration = report.estimated_seconds.map(|it| format!(" It takes about {}.", time(it)));
        let dips = report.dips().into_iter();
        let dips: Vec<_> = dips
            .map(|it| vec![it.workload.to_string(), format!("{} of {}", it.lowest, it.before)])
            .collect();
        joined(vec![
            format!("## {pool} to {to}: {}\n", report.verdict),
            format!("{}{}\n", text(&report.risk()), duration.unwrap_or_default()),
            report.findings.iter().map(|finding| item(finding, None)).collect(),
            if dips.is_empty() {
                String::new()
            } else {
                table(&["WORKLOAD", "LOWEST AVAILABILITY"], dips)
            },
        ])
    };
    joined(reports.iter().map(plan).collect())
}

pub fn fleet(fleet: &Fleet) -> String {
    let mut sections = vec![
        format!("# {}\n", fleet.tally()),
        table(&super::fleet::COLUMNS, fleet.rows.iter().map(super::fleet::cells)),
        fleet.waivers.iter().map(|finding| item(finding, None)).collect(),
    ];
    if !fleet.recurring.is_empty() {
        let rows = fleet
            .recurring
            .iter()
            .map(|it| vec![it.id.into(), it.culprit(), some_of(&it.clusters)]);
        sections.push(table(&["RECURRING BLOCKER", "OF", "CLUSTERS"], rows));
    }
    for team in &fleet.groups {
        sections.push(format!("## {}: {}\n", text(team.title()), team.verdict));
        sections.push(team.findings.iter().map(|it| item(&it.finding, Some(it.place()))).collect());
    }
    joined(sections)
}

pub fn checked(checked: &Checked, summary: &str) -> String {
    let items = checked.findings.iter().map(|it| {
        item(
            &it.finding,
            it.file.as_ref().zip(it.line).map(|(file, line)| format!("{file}:{line}")),
        )
    });
    joined(vec![format!("**{}**: {summary}\n", checked.verdict), items.collect()])
}
