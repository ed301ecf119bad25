use std::net::TcpStream;

use anyhow::Result;
use osstream_lab::{Api, ControlPlane, Parts, kind};
use serde_json::json;

#[tokio::test]
async fn serves_enforces_roles_and_leaves_nothing_behind() -> Result<()> {
    let plane = ControlPlane::start(Parts::Full).await?;
    plane
        .api()
        .apply_yaml("{apiVersion: v1, kind: ServiceAccount, metadata: {name: robot}}")
        .await?;

    let rules = json!([{"apiGroups": [""], "resources": ["namespaces"], "verbs": ["list"]}]);
    let reader = Api::connect(&plane.user_kubeconfig("reader", &rules).await?).await?;
    assert!(!reader.list(kind::NAMESPACE, "").await?.is_empty());
    let refusal = reader.list(kind::SECRET, "").await.unwrap_err();
    assert!(format!("{refusal:#}").contains("forbidden"), "{refusal:#}");

    let robot = Api::connect(&plane.service_account_kubeconfig("default", "robot").await?).await?;
    let refusal = robot.list(kind::SECRET, "").await.unwrap_err();
    assert!(format!("{refusal:#}").contains("serviceaccount:default:robot"), "{refusal:#}");

    let (dir, address) = (plane.dir().to_owned(), plane.url().replace("https://", ""));
    assert!(TcpStream::connect(&address).is_ok());
    drop(plane);
    assert!(!dir.exists());
    assert!(TcpStream::connect(&address).is_err());
    Ok(())
}
