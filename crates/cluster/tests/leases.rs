//! Who gets a Lease, on a real API server.

use std::time::Duration;

use anyhow::Result;
use osstream_cluster::{Claim, LeaseLock};
use osstream_core::model::Key;
use osstream_lab::{ControlPlane, Parts, kind};
use serde_json::json;

const LEASE: &str = "kube-system/election";
/// Longer than any test, so that nothing expires unless the test shortens the Lease.
const DURATION: Duration = Duration::from_secs(3600);

#[tokio::test]
async fn a_lease_passes_on_when_it_is_released_or_stays_unchanged_whatever_time_it_names()
-> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let api = plane.api();
    let [mut a, mut b] = ["a", "b"].map(|identity| {
        LeaseLock::new(api.client(), Key::new("kube-system", "election"), identity.into(), DURATION)
    });
    let held_by =
        |holder: &str, was_renewed| Claim::HeldByAnother { holder: holder.into(), was_renewed };

    assert_eq!(a.claim().await?, Claim::Held);
    assert_eq!(b.claim().await?, held_by("a", false));
    assert_eq!(a.claim().await?, Claim::Held);
    assert_eq!(b.claim().await?, held_by("a", true));

    // The holder's clock is years behind.
    let behind = json!({"spec": {"renewTime": "2001-01-01T00:00:00.000000Z"}});
    api.patch(kind::LEASE, LEASE, &behind).await?;
    assert_eq!(b.claim().await?, held_by("a", true));
    b.release().await?;
    assert_eq!(b.claim().await?, held_by("a", false));

    a.release().await?;
    assert_eq!(b.claim().await?, Claim::Held);

    // The holder has died, and its clock was years ahead.
    let ahead = json!({"renewTime": "2999-01-01T00:00:00.000000Z", "leaseDurationSeconds": 1});
    api.patch(kind::LEASE, LEASE, &json!({"spec": ahead})).await?;
    assert_eq!(a.claim().await?, held_by("b", true));
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert_eq!(a.claim().await?, Claim::Held);
    assert_eq!(api.get(kind::LEASE, LEASE).await?["spec"]["leaseTransitions"], 2);
    Ok(())
}
