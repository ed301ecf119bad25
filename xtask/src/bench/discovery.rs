//! How many HTTP exchanges discovery waits for, one after another, on a real registry.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use osstream_lab::registry::{Auth, Exchange, Front, Registry};
use osstream_registry::{Client, Settings, Sources};

/// Each answer is held back this long, so that concurrent exchanges overlap for certain.
const DELAY: Duration = Duration::from_millis(50);
/// A slow TLS handshake can make concurrent exchanges look sequential, and nothing can do the
/// opposite, so the lowest count of a few runs is the one without connection set-up.
const RUNS: usize = 5;
/// Long enough for a cold discovery, short enough to wait out.
const TOKEN_SECONDS: u8 = 2;
const UNCHANGED_LIMIT: usize = 2;

struct Case {
    name: &'static str,
    auth: Auth,
    architectures: &'static [&'static str],
    streams: &'static [&'static str],
    cold_limit: usize,
}

const TWO: &[&str] = &["rhel-9", "rhel-10"];
const EIGHT: &[&str] = &["a", "b", "c", "d", "e", "f", "g", "h"];
const ALL: &[&str] = &["amd64", "arm64", "ppc64le", "s390x"];

#[rustfmt::skip]
const CASES: [Case; 3] = [
    Case { name: "basic auth, one architecture", auth: Auth::Basic, architectures: &["amd64"], streams: TWO, cold_limit: 6 },
    Case { name: "the same, eight streams", auth: Auth::Basic, architectures: &["amd64"], streams: EIGHT, cold_limit: 6 },
    Case { name: "tokens and indexes", auth: Auth::Token, architectures: ALL, streams: TWO, cold_limit: 9 },
];

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    sequential: usize,
    requests: usize,
    time: Duration,
}

pub async fn run() -> Result<()> {
    println!(
        "| Registry | Cache | Sequential | Limit | Requests | Time |\n|---|---|---|---|---|---|"
    );
    let mut within_limits = true;
    for case in &CASES {
        let [cold, unchanged] = measure(case).await?;
        for (cache, cost, limit) in
            [("cold", cold, case.cold_limit), ("nothing changed", unchanged, UNCHANGED_LIMIT)]
        {
            let Cost { sequential, requests, time } = cost;
            let (name, millis) = (case.name, time.as_millis());
            println!("| {name} | {cache} | {sequential} | {limit} | {requests} | {millis} ms |");
            within_limits &= sequential <= limit;
        }
    }
    ensure!(within_limits, "discovery waits for more exchanges than its limit");
    Ok(())
}

/// The best cold discovery of a release by its tag, and the best repeat once tokens have expired.
async fn measure(case: &Case) -> Result<[Cost; 2]> {
    let (registry, front) = Registry::start_with_front(case.auth).await?;
    let release = registry.push_release("5.0.0", case.streams, case.architectures).await?;
    registry.announce_token_lifetime(TOKEN_SECONDS.into());
    front.delay(DELAY);
    let mut settings =
        Settings { ca_bundles: vec![registry.ca_pem().into()], ..Settings::default() };
    settings.credentials.add_docker_config(registry.docker_config().as_bytes())?;
    let sources =
        Sources { release: Some(release.tagged), boot_images: true, ..Sources::default() };

    let worst = Cost { sequential: usize::MAX, requests: 0, time: Duration::ZERO };
    let [mut cold, mut unchanged] = [worst; 2];
    for _ in 0..RUNS {
        let client = Client::new(settings.clone())?;
        cold = cold.min(discover(&client, &sources, &front, case).await?);
        if case.auth == Auth::Token {
            tokio::time::sleep(Duration::from_secs(TOKEN_SECONDS.into())).await;
        }
        unchanged = unchanged.min(discover(&client, &sources, &front, case).await?);
    }
    Ok([cold, unchanged])
}

async fn discover(client: &Client, sources: &Sources, front: &Front, case: &Case) -> Result<Cost> {
    let start = Instant::now();
    let found = client.discover(sources).await;
    let time = start.elapsed();
    ensure!(found.streams.len() == case.streams.len(), "streams were missed: {:?}", found.missed);
    let log = front.take_log();
    Ok(Cost { sequential: longest_chain(&log), requests: log.len(), time })
}

/// The most exchanges of which each arrived after the one before it was answered.
fn longest_chain(log: &[Exchange]) -> usize {
    let mut spans: Vec<_> =
        log.iter().map(|e| (e.answered.unwrap_or(e.arrived), e.arrived)).collect();
    spans.sort();
    let (mut length, mut free_from) = (0, None);
    for (answered, arrived) in spans {
        if Some(arrived) >= free_from {
            (length, free_from) = (length + 1, Some(answered));
        }
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn exchanges_that_overlap_count_once() {
        let start = Instant::now();
        let at = |millis| start + Duration::from_millis(millis);
        let log =
            [(0, 50), (51, 300), (52, 100), (53, 110), (101, 150)].map(|(from, to)| Exchange {
                method: Default::default(),
                path: String::new(),
                authorization: None,
                arrived: at(from),
                answered: Some(at(to)),
            });
        assert_eq!(longest_chain(&log), 3);
    }
}
