//! What is decided on after a slow list, on a real API server whose watches never answer.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Result;
use kube::Client;
use kube::client::Body;
use osstream_cluster::{Depth, Live, LiveWorld};
use osstream_core::migration::{DrainNodes, Goal, Plan, Record, Work};
use osstream_core::model::Key;
use osstream_engine::World;
use osstream_lab::manifest::{APPS, bare_pod, merged, namespace};
use osstream_lab::{ControlPlane, PATIENCE, Parts, kind};
use serde_json::{Value, json};
use tokio::sync::watch;

/// More than a list stays fresh for.
const DELAY: Duration = Duration::from_secs(4);

/// A client whose lists of `slow` wait for the gate, and a count of the lists of pods it has had.
fn client(
    real: Client,
    slow: &'static str,
    gate: watch::Receiver<bool>,
) -> (Client, watch::Receiver<u32>) {
    let (counter, pod_lists) = watch::channel(0);
    let counter = Arc::new(counter);
    let service = tower::service_fn(move |request: http::Request<Body>| {
        let (real, counter, mut gate) = (real.clone(), counter.clone(), gate.clone());
        async move {
            let uri = request.uri().clone();
            if uri.query().is_some_and(|query| query.contains("watch=true")) {
                std::future::pending::<()>().await;
            } else if uri.path().ends_with(slow) {
                gate.wait_for(|is_open| *is_open).await?;
            }
            let (head, body) = real.send(request).await?.into_parts();
            let body = Body::from(body.collect_bytes().await?);
            counter.send_modify(|lists| *lists += u32::from(uri.path().ends_with("/pods")));
            anyhow::Ok(http::Response::from_parts(head, body))
        }
    });
    (Client::new(service, "default"), pod_lists)
}

fn running(ready: &str) -> Value {
    json!({"phase": "Running", "conditions": [{"type": "Ready", "status": ready}]})
}

async fn until_it_may_decide(world: &mut LiveWorld) -> Result<()> {
    let sight = async {
        while world.observe(None).await?.out_of_sync.is_some() {}
        Ok(())
    };
    tokio::time::timeout(PATIENCE, sight).await?
}

#[tokio::test]
async fn only_what_has_aged_or_was_read_beside_another_driver_is_listed_again() -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let (api, pod) = (plane.api(), Key::new(APPS, "web"));
    api.apply(&namespace(APPS)).await?;
    api.create(&merged(bare_pod("web", "a"), json!({"status": running("True")}))).await?;

    let (gate, closed) = watch::channel(false);
    let (slow_volumes, mut pod_lists) = client(api.client(), "/persistentvolumes", closed);
    let live = Live::from_client(slow_volumes);
    let the_pod_fails = async {
        pod_lists.wait_for(|lists| *lists == 1).await?;
        api.patch_status(kind::POD, &pod.to_string(), &running("False")).await?;
        tokio::time::sleep(DELAY).await;
        anyhow::Ok(gate.send(true)?)
    };
    let (view, ()) =
        tokio::try_join!(async { Ok(live.open(None, Depth::Services).await?) }, the_pod_fails)?;
    assert!(view.snapshot.pod(&pod).unwrap().ready);
    let mut world = LiveWorld::follow(view, None);
    until_it_may_decide(&mut world).await?;
    assert!(!world.snapshot().pod(&pod).unwrap().ready);

    let (gate, closed) = watch::channel(false);
    let (slow_pods, pod_lists) = client(api.client(), "/pods", closed);
    let live = Live::from_client(slow_pods);
    let (view, _) = tokio::join!(live.open(None, Depth::Services), async {
        tokio::time::sleep(DELAY).await;
        gate.send(true)
    });
    until_it_may_decide(&mut LiveWorld::follow(view?, None)).await?;
    assert_eq!(*pod_lists.borrow(), 1);

    for (sequence, lists) in [(0, 1), (1, 2)] {
        let earlier = *pod_lists.borrow();
        let view = live.open(None, Depth::Services).await?;
        let plan = Plan {
            watched: true,
            moves_first: Default::default(),
            work: Work::Drain(DrainNodes::default()),
            accepted: Vec::new(),
            timeouts: Default::default(),
            policy: Default::default(),
        };
        let mut record = Record::new("move", view.ids.clone(), plan, Goal::Migrate);
        record.sequence = sequence;
        let view = view.for_driver_of(&record);
        until_it_may_decide(&mut LiveWorld::follow(view, None)).await?;
        assert_eq!(*pod_lists.borrow() - earlier, lists, "at sequence {sequence}");
    }
    Ok(())
}
