//! Pools, what their nodes run, and warnings.

use std::collections::BTreeMap;

use osstream_core::model::Name;
use osstream_core::status::{NodeStatus, PoolStatus, Status, Warning};
use osstream_core::text::some_of;

use crate::terminal::{self, Tone, paint, plain};

/// A column that is empty in every row is left out.
const HEADER: [&str; 10] = [
    "CONTEXT",
    "POOL",
    "KIND",
    "CLUSTER",
    "RELEASE",
    "STREAM",
    "NODES",
    "RUNNING",
    "SUPPORT ENDS",
    "STATE",
];

type Row = [String; HEADER.len()];

pub fn status(status: &Status) -> String {
    let warnings = status.warnings.iter().filter(|warning| warning.id != Warning::UNREACHABLE);
    let (outages, warnings): (Vec<_>, Vec<_>) = warnings.partition(|it| it.id == Warning::DOWN);
    let outages = outages.iter().map(|warning| format!("{}\n\n", describe(warning, false)));
    let warnings = warnings.iter().map(|warning| format!("\n{}\n", describe(warning, false)));
    outages.chain([table(&rows(status)), node_streams(status)]).chain(warnings).collect()
}

/// Prints unreachable clusters on stderr, so that they are seen even if stdout is redirected.
pub fn tell_unreachable(status: &Status) {
    for warning in status.warnings.iter().filter(|warning| warning.id == Warning::UNREACHABLE) {
        terminal::tell_styled(&describe(warning, true));
    }
}

fn describe(warning: &Warning, for_stderr: bool) -> String {
    let label = |tone, text| match for_stderr {
        true => paint(tone, text).for_stderr(),
        false => paint(tone, text),
    };
    let context = warning.context.as_ref().map(|context| format!("context {context}: "));
    let message = context.unwrap_or_default() + &warning.message;
    let mut text = format!("{} {}", label(Tone::Caution, "warning:"), plain(&message));
    if let Some(fix) = &warning.fix {
        text += &format!("\n    {} {}", label(Tone::Quiet, "fix:"), plain(fix));
    }
    text
}

/// The current and desired stream of each node. Only nodes that osstream's agent updates have them.
fn node_streams(status: &Status) -> String {
    let known = |node: &&NodeStatus| node.desired_stream.is_some() || node.current_stream.is_some();
    let rows = status.nodes.iter().filter(known).map(|node| {
        let context = node.context.as_ref().map(|context| format!("{context}/"));
        let streams = [&node.pool, &node.current_stream, &node.desired_stream];
        let cells = streams.map(|cell| cell.as_deref().unwrap_or("-").to_owned());
        [context.unwrap_or_default() + &node.name].into_iter().chain(cells).collect()
    });
    let rows: Vec<_> = rows.collect();
    match rows.is_empty() {
        true => String::new(),
        false => format!("\n{}", super::table("", &["NODE", "POOL", "CURRENT", "DESIRED"], rows)),
    }
}

fn rows(status: &Status) -> Vec<Row> {
    let mut members: BTreeMap<usize, Vec<&NodeStatus>> = BTreeMap::new();
    let mut others: BTreeMap<_, Vec<&NodeStatus>> = BTreeMap::new();
    for node in &status.nodes {
        match node.pool_index {
            Some(pool) => members.entry(pool).or_default().push(node),
            None => {
                others.entry([&node.context, &node.cluster, &node.pool]).or_default().push(node)
            }
        }
    }
    let of_pools = (status.pools.iter().enumerate())
        .map(|(at, pool)| pool_row(pool, &members.remove(&at).unwrap_or_default()));
    let of_others = others.into_iter().map(|([context, cluster, pool], nodes)| {
        [
            text(context),
            pool.as_deref().unwrap_or("(no pool)").into(),
            String::new(),
            text(cluster),
            String::new(),
            String::new(),
            nodes.len().to_string(),
            running(&nodes),
            nodes.iter().filter_map(|node| node.support_ends).min().unwrap_or_default().into(),
            troubles(&nodes).collect::<Vec<_>>().join("; "),
        ]
    });
    of_pools.chain(of_others).collect()
}

fn pool_row(pool: &PoolStatus, nodes: &[&NodeStatus]) -> Row {
    let stream = match &pool.desired.stream {
        Some(stream) => format!("{stream} ({})", pool.desired.source),
        None if pool.details.not_moved => String::new(),
        None if let Some(image) = &pool.details.image => format!("image {image}"),
        None => pool.desired.source.to_string(),
    };
    let size = match pool.disputed_count() {
        Some(theirs) => format!("{} (pool says {theirs})", pool.node_count),
        None => pool.node_count.to_string(),
    };
    let state = (pool.migration.iter().map(|migration| format!("migration {migration}")))
        .chain(pool.paused.then(|| "pool paused".into()))
        .chain(pool.details.conditions.iter().map(|condition| condition.to_string()))
        .chain(pool.details.not_moved.then(|| "not moved by osstream".into()))
        .chain(troubles(nodes));
    [
        text(&pool.context),
        pool.object().key().to_string(),
        pool.kind.to_string(),
        text(&pool.cluster),
        text(&pool.release),
        stream,
        size,
        running(nodes),
        pool.support_ends.unwrap_or_default().into(),
        state.collect::<Vec<_>>().join("; "),
    ]
}

/// `3 on rhel-9, 1 on rhel-10`. An OS without streams goes by its own name.
fn running(nodes: &[&NodeStatus]) -> String {
    let mut counts: BTreeMap<(usize, &str), usize> = BTreeMap::new();
    for node in nodes {
        let os = node.stream.as_deref().unwrap_or(&node.os_image);
        // By length first, so that 9 comes before 10.
        *counts.entry((os.len(), os)).or_default() += 1;
    }
    some_of(counts.into_iter().map(|((_, os), nodes)| match os {
        "" => format!("{nodes} not reported"),
        os => format!("{nodes} on {os}"),
    }))
}

fn troubles(nodes: &[&NodeStatus]) -> impl Iterator<Item = String> {
    let not_ready = nodes.iter().filter(|node| !node.ready).count();
    let cordoned = nodes.iter().filter(|node| node.cordoned).count();
    ([(not_ready, "not ready"), (cordoned, "cordoned")].into_iter())
        .filter(|(nodes, _)| *nodes > 0)
        .map(|(nodes, state)| format!("{nodes} {state}"))
}

fn text(name: &Option<Name>) -> String {
    name.as_deref().unwrap_or_default().into()
}

fn table(rows: &[Row]) -> String {
    if rows.is_empty() {
        return "No pool and no node was found.\n".into();
    }
    let used = || (0..HEADER.len()).filter(|at| rows.iter().any(|row| !row[*at].is_empty()));
    let columns: Vec<usize> = used().collect();
    let header: Vec<&str> = columns.iter().map(|at| HEADER[*at]).collect();
    let cell = |text: &String| if text.is_empty() { "-".into() } else { text.clone() };
    super::table(
        "",
        &header,
        rows.iter().map(|row| columns.iter().map(|at| cell(&row[*at])).collect()),
    )
}
