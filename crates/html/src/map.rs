//! Pools and their nodes, coloured by stream.

use std::collections::{BTreeMap, BTreeSet};

use osstream_core::status::{NodeStatus, PoolStatus, Status};
use osstream_core::text::count;

/// With more nodes than this, a pool's squares are small and its card takes the whole width.
const CROWDED: usize = 120;

/// The style sheet's colours for streams other than `rhel-9` and `rhel-10`.
const SPARE_COLOURS: [&str; 3] = ["spare-a", "spare-b", "spare-c"];

pub struct Map<'a> {
    pub cards: Vec<Card<'a>>,
    /// Every node of every pool.
    pub totals: Vec<Share<'a>>,
}

pub struct Card<'a> {
    /// `None` for the nodes that are in no pool that was seen.
    pub pool: Option<&'a PoolStatus>,
    pub shares: Vec<Share<'a>>,
}

/// The nodes that run one stream.
pub struct Share<'a> {
    pub stream: &'a str,
    pub colour: &'static str,
    pub nodes: Vec<&'a NodeStatus>,
}

impl<'a> Map<'a> {
    pub fn of(status: &'a Status) -> Self {
        let streams: BTreeSet<&str> =
            status.nodes.iter().filter_map(|node| node.stream.as_deref()).collect();
        let mut spare = SPARE_COLOURS.into_iter().cycle();
        let colours: BTreeMap<&str, &'static str> = (streams.into_iter())
            .filter_map(|stream| match stream {
                "rhel-9" => Some((stream, "nine")),
                "rhel-10" => Some((stream, "ten")),
                _ => Some((stream, spare.next()?)),
            })
            .collect();

        let mut by_pool: BTreeMap<Option<usize>, Vec<&NodeStatus>> = BTreeMap::new();
        for node in &status.nodes {
            by_pool.entry(node.pool_index).or_default().push(node);
        }
        let poolless = by_pool.remove(&None).map(|nodes| (None, nodes));
        let pools = (status.pools.iter().enumerate())
            .map(|(at, pool)| (Some(pool), by_pool.remove(&Some(at)).unwrap_or_default()));
        let card = |(pool, nodes)| Card { pool, shares: shares(nodes, &colours) };
        Self {
            cards: pools.chain(poolless).map(card).collect(),
            totals: shares(status.nodes.iter().collect(), &colours),
        }
    }
}

/// Older streams first, so that a move fills a pool from its end.
fn shares<'a>(
    nodes: Vec<&'a NodeStatus>,
    colours: &BTreeMap<&str, &'static str>,
) -> Vec<Share<'a>> {
    let mut by_stream: BTreeMap<_, Vec<&NodeStatus>> = BTreeMap::new();
    for node in nodes {
        let stream = node.stream.as_deref();
        by_stream.entry((stream.map_or(usize::MAX, str::len), stream)).or_default().push(node);
    }
    let share = |((_, stream), nodes): ((_, Option<&'a str>), _)| Share {
        stream: stream.unwrap_or("no stream"),
        colour: stream.and_then(|stream| colours.get(stream)).unwrap_or(&"none"),
        nodes,
    };
    by_stream.into_iter().map(share).collect()
}

impl Card<'_> {
    fn node_count(&self) -> usize {
        self.shares.iter().map(|share| share.nodes.len()).sum()
    }

    pub fn size(&self) -> String {
        count(self.node_count(), "node")
    }

    pub fn is_crowded(&self) -> bool {
        self.node_count() > CROWDED
    }

    /// The context, kind, namespace and cluster, which distinguish pools that have the same name.
    pub fn whereabouts(&self) -> String {
        let Some(pool) = self.pool else { return String::new() };
        let namespace = Some(&pool.namespace).filter(|namespace| !namespace.is_empty());
        let parts = [
            pool.context.as_ref().map(|context| format!("context {context}")),
            Some(pool.kind.to_string()),
            namespace.map(|namespace| format!("namespace {namespace}")),
            pool.cluster.as_ref().map(|cluster| format!("cluster {cluster}")),
            pool.release.as_ref().map(|release| format!("release {release}")),
        ];
        parts.into_iter().flatten().collect::<Vec<_>>().join(" · ")
    }
}

/// Words for a node's state, which are also the classes of its square.
pub fn state(node: &NodeStatus) -> &'static str {
    match (node.ready, node.cordoned) {
        (true, false) => "ready",
        (true, true) => "cordoned",
        (false, false) => "not-ready",
        (false, true) => "not-ready cordoned",
    }
}
