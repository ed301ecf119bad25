//! The Ignition endpoint, with the real Ignition as one of its clients.

use std::net::TcpListener;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use k8s_openapi::ByteString;
use kube::client::Body;
use kube::config::{KubeConfigOptions, Kubeconfig};
use osstream_lab::manifest::namespace;
use osstream_lab::object::{items, label, name, text};
use osstream_lab::{Ignition, Kind, eventually, kind};
use osstream_machine_config::first_boot::{JOIN_KEY, join_proof};
use osstream_machine_config::ignition::{self, MEDIA_TYPE};
use ring::hmac;
use serde_json::{Value, json};

use crate::harness::*;
use crate::pool_images::{admit, pool};
use crate::rendering::{config, rendered, with_file};

const SECRET: Kind = Kind::new("v1", "secrets");
const OS_CONFIG: Kind = Kind::new(UPSTREAM, "machineosconfigs");
const OS_BUILD: Kind = Kind::new(UPSTREAM, "machineosbuilds");
const GROUP: &str = "machineconfiguration.openshift.io";

fn image(hex: &str) -> String {
    format!("registry.invalid/os@sha256:{}", hex.repeat(64))
}

fn decoded(secret: &Value, key: &str) -> Result<String> {
    Ok(String::from_utf8(serde_json::from_value::<ByteString>(secret["data"][key].clone())?.0)?)
}

fn body(config: &Value, path: &str) -> Result<String> {
    let file = ignition::read(config)?.files.into_iter().find(|file| file.path == path);
    Ok(String::from_utf8(file.context(path.to_owned())?.body?)?)
}

fn json_file(config: &Value, path: &str) -> Result<Value> {
    Ok(serde_json::from_str(&body(config, path)?)?)
}

/// A client that trusts only one authority.
struct Machine(kube::Client, String);

impl Machine {
    async fn trusting(keys: &Value, url: &str) -> Result<Self> {
        let cluster = json!({"server": url, "certificate-authority-data": keys["data"]["ca.crt"]});
        let kubeconfig: Kubeconfig = serde_json::from_value(json!({
            "clusters": [{"name": "a", "cluster": cluster}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        }))?;
        let options = KubeConfigOptions::default();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
        (config.default_retry, config.proxy_url) = (false, None);
        Ok(Self(config.try_into()?, url.into()))
    }

    async fn ask(
        &self,
        method: &str,
        path: &str,
        token: &str,
        version: &str,
    ) -> Result<(u16, String)> {
        let mut request = http::Request::builder().method(method).uri(path);
        if !token.is_empty() {
            request = request.header("Authorization", format!("Bearer {token}"));
        }
        if !version.is_empty() {
            request = request.header("Accept", format!("{MEDIA_TYPE};version={version}"));
        }
        let response = self.0.send(request.body(Body::empty())?).await.context(self.1.clone())?;
        let status = response.status().as_u16();
        Ok((status, String::from_utf8(response.into_body().collect_bytes().await?.into())?))
    }

    async fn worker_config(&self, token: &str) -> Result<Value> {
        eventually("the config", async || {
            let (status, body) = self.ask("GET", "/config/worker", token, "3.6.0").await?;
            ensure!(status == 200, "{status}: {body}");
            Ok(serde_json::from_str(&body)?)
        })
        .await
    }
}

/// The pointer config must name the port before the operator listens on it.
fn free_address() -> Result<String> {
    Ok(TcpListener::bind("127.0.0.1:0")?.local_addr()?.to_string())
}

/// The private key was discarded.
const PUBLIC_KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAERfnN9DmeV5qeUlfBqcZE2/5YZHX/
IeP+hn8R0hZI1aar2RpymHkbnacHdp04m3CuC3ZTVeqM50YFpDsc4raLAA==
-----END PUBLIC KEY-----
";

#[tokio::test]
async fn a_new_machine_gets_its_pools_config_and_nobody_else_does() -> Result<()> {
    let address = free_address()?;
    let url = format!("https://{address}");
    let flags = ["--standalone", "--feature-gates=OSStreams=false", "--ignition-url", &url];
    let cluster = Cluster::installed(&flags).await?;
    let api = &cluster.api;
    let key = |name: &str| format!("{NAMESPACE}/{name}");
    let service = api.get(Kind::new("v1", "services"), &key("osstream-ignition")).await?;
    assert_eq!(service["spec"]["ports"][0]["port"], 22623);

    let home = "openshift-machine-config-operator";
    api.apply(&namespace(home)).await?;
    let supply = async |image: String| {
        cluster
            .put_config_map(
                home,
                "machine-config-osimageurl",
                json!({"baseOSContainerImage": image}),
            )
            .await
    };
    supply(image("9")).await?;
    cluster.put_config_map(NAMESPACE, "kube-root-ca.crt", json!({"ca.crt": "the CA"})).await?;
    let secret = |name: &str, field: &str, data: Value| json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"namespace": NAMESPACE, "name": name}, field: data});
    api.create(&secret(
        "osstream-bootstrap-kubeconfig",
        "stringData",
        json!({"kubeconfig": "join"}),
    ))
    .await?;
    api.create(&config("50-motd", "worker", with_file("/etc/motd", "data:,hunter2"))).await?;
    let luks = json!({"ignition": {"version": "3.2.0"}, "storage": {"luks": [{"name": "a", "device": "/dev/a"}]}});
    api.create(&config("50-luks", "master", json!({"config": luks}))).await?;
    admit(&cluster, &pool("worker", None)).await?;
    admit(&cluster, &pool("master", None)).await?;

    let leader = cluster.start_operator(&["--listen-ignition", &address]).await?;
    let first = rendered(&cluster, "worker", |_| true).await?;
    rendered(&cluster, "master", |_| true).await?;
    let user_data = async |pool: &str| {
        api.wait_for(SECRET, &key(&format!("{pool}-user-data-managed")), |_| true).await
    };
    let pointer = user_data("worker").await?;
    let (token, masters) =
        (decoded(&pointer, "token")?, decoded(&user_data("master").await?, "token")?);
    let keys = api.get(SECRET, &key("osstream-ignition")).await?;
    let machine = Machine::trusting(&keys, &url).await?;

    let served = machine.worker_config(&token).await?;
    assert_eq!(served["ignition"]["version"], "3.5.0");
    assert_eq!(body(&served, "/etc/motd")?, "hunter2");
    assert_eq!(body(&served, "/etc/kubernetes/kubeconfig")?, "join");
    assert_eq!(body(&served, "/etc/kubernetes/kubelet-ca.crt")?, "the CA");
    assert_eq!(json_file(&served, "/etc/mcs-machine-config-content.json")?["spec"], first["spec"]);
    let annotations =
        |config: &Value| json_file(config, "/etc/machine-config-daemon/node-annotations.json");
    let mut expected = json!({format!("{GROUP}/state"): "Done"});
    for key in ["currentConfig", "desiredConfig", "firstPivotConfig"] {
        expected[format!("{GROUP}/{key}")] = json!(name(&first));
    }
    assert_eq!(annotations(&served)?, expected);
    let encapsulated =
        |config: &Value| json_file(config, "/etc/ignition-machine-config-encapsulated.json");
    let inner = encapsulated(&served)?;
    assert_eq!((name(&inner), text(&inner["spec"]["osImageURL"])), (name(&first), &*image("9")));
    assert_eq!(inner["spec"]["config"], json!({"ignition": {"version": "3.5.0"}}));

    // The real client needs nothing but the pointer config.
    if let Some(ignition) = Ignition::find() {
        let pointer: Value = serde_json::from_str(&decoded(&pointer, "userData")?)?;
        assert_eq!(ignition.validate(&pointer)?, Ok(String::new()));
        let fetched = tokio::task::spawn_blocking(move || ignition.fetch(&pointer)).await??;
        assert_eq!(
            (body(&fetched, "/etc/motd")?, encapsulated(&fetched)?),
            ("hunter2".into(), inner)
        );
    }

    // A token lasts through the next period of 12 hours, and no longer.
    let secret_key = serde_json::from_value::<ByteString>(keys["data"]["token.key"].clone())?.0;
    let sign = |message: String| {
        let tag = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, &secret_key), message.as_bytes());
        BASE64_URL_SAFE_NO_PAD.encode(tag)
    };
    let of_age = |periods: i64| {
        sign(format!("token/worker/{}", jiff::Timestamp::now().as_second() / (12 * 3600) - periods))
    };
    assert_eq!(machine.ask("GET", "/config/worker", &of_age(1), "").await?.0, 200);
    for expired in [of_age(2), sign("worker".into())] {
        assert_eq!(machine.ask("GET", "/config/worker", &expired, "").await?.0, 401);
    }

    // Only the node that made a proof joins a custom pool with it.
    let mut infra = pool("infra", None);
    infra["spec"]["machineConfigSelector"] =
        pool("worker", None)["spec"]["machineConfigSelector"].take();
    infra["spec"]["nodeSelector"] = json!({"matchLabels": {"infra": ""}});
    admit(&cluster, &infra).await?;
    let first_config = rendered(&cluster, "infra", |_| true).await?;
    let infras = decoded(&user_data("infra").await?, "token")?;
    let infras =
        serde_json::from_str(&machine.ask("GET", "/config/infra", &infras, "3.5.0").await?.1)?;
    let proof = |config, node| anyhow::Ok(join_proof(body(config, JOIN_KEY)?.as_bytes(), node));
    let claims = [
        ("copy", proof(&infras, "new")?),
        ("worker", proof(&served, "worker")?),
        ("new", proof(&infras, "new")?),
    ];
    for (node, proof) in &claims {
        let annotations = json!({format!("{GROUP}/firstPivotConfig"): name(&first_config), "osstream.dev/pool-proof": proof});
        let metadata = json!({"name": node, "annotations": annotations});
        api.create(&json!({"apiVersion": "v1", "kind": "Node", "metadata": metadata})).await?;
    }
    api.wait_for(kind::NODE, "new", |node| label(node, "infra").is_some()).await?;
    assert_eq!(api.list(kind::NODE, "infra").await?.len(), 1);

    let in_query = format!("/config/worker?token={token}");
    for (method, path, token, version, status, said) in [
        ("GET", "/config/worker", &*token, "", 200, r#""version":"2.2.0""#),
        ("GET", "/config/worker", &token, "3.1.0", 200, r#""version":"3.1.0""#),
        ("HEAD", "/config/worker", &token, "3.1.0", 200, ""),
        ("GET", "/config/master", &masters, "3.2.0", 200, "luks"),
        ("GET", "/config/master", &masters, "3.1.0", 400, "3.1.0 cannot express storage.luks"),
        ("GET", "/config/worker", &token, "4.0.0", 400, "ask for Ignition"),
        ("GET", "/config/worker", "", "3.5.0", 401, "token"),
        ("GET", "/config/worker", &token[1..], "3.5.0", 401, "token"),
        ("GET", &in_query, "", "3.5.0", 401, "token"),
        ("GET", "/config/master", &token, "3.5.0", 401, "token"),
        ("GET", "/config/unknown", &token, "3.5.0", 401, "token"),
        ("GET", "/", &token, "3.5.0", 404, "/config/POOL"),
        ("POST", "/config/worker", &token, "3.5.0", 405, "GET or HEAD"),
    ] {
        let (code, body) = machine.ask(method, path, token, version).await?;
        assert!(code == status && body.contains(said), "{method} {path} {version}: {code} {body}");
        assert_eq!(body.contains("hunter2"), (method, status) == ("GET", 200));
    }

    // A pool without nodes starts new ones on its new image at once.
    supply(image("a")).await?;
    let second = rendered(&cluster, "worker", |c| c["spec"]["osImageURL"] == image("a")).await?;
    assert_eq!(name(&encapsulated(&machine.worker_config(&token).await?)?), name(&second));

    // A replica that does not lead serves too. With the leader gone and its Lease held, no
    // controller runs, so the test can play them all.
    let mut log = leader.log();
    cluster.finish(leader).await?;
    let held = json!({"spec": {"holderIdentity": "other", "leaseDurationSeconds": 3600}});
    api.patch(kind::LEASE, &key(OPERATOR), &held).await?;
    let standby = cluster.start_operator(&["--listen-ignition", &address]).await?;
    let boots = async || {
        anyhow::Ok(
            encapsulated(&machine.worker_config(&token).await?)?["spec"]["osImageURL"].take(),
        )
    };
    for (updated, os) in [(0, image("9")), (1, image("a"))] {
        let status = json!({"machineCount": 2, "updatedMachineCount": updated, "configuration": {"name": name(&first)}});
        api.patch_status(POOL, "worker", &status).await?;
        assert_eq!(boots().await?, os);
    }

    let push = "registry.invalid/layered:1";
    let mut request = object(
        UPSTREAM,
        "MachineOSConfig",
        "worker",
        json!({
            "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
            "renderedImagePushSpec": push, "renderedImagePushSecret": {"name": "push"},
        }),
    );
    request["metadata"]["annotations"] =
        json!({format!("{GROUP}/current-machine-os-build"): "one"});
    api.create(&request).await?;
    api.patch_status(OS_CONFIG, "worker", &json!({"observedGeneration": 1})).await?;
    let build = json!({"machineConfig": {"name": name(&first)}, "machineOSConfig": {"name": "worker"}, "renderedImagePushSpec": push});
    api.create(&object(UPSTREAM, "MachineOSBuild", "one", build)).await?;
    let done = json!({"type": "Succeeded", "status": "True", "reason": "Ready", "message": "", "lastTransitionTime": "2026-01-01T00:00:00Z"});
    api.patch_status(
        OS_BUILD,
        "one",
        &json!({"conditions": [done], "digestedImagePushSpec": image("b")}),
    )
    .await?;
    assert_eq!(boots().await?, image("a"), "the build is of another config");
    let adopted =
        json!({"metadata": {"annotations": {"osstream.dev/rendered-config": name(&second)}}});
    api.patch(OS_CONFIG, "worker", &adopted).await?;
    assert_eq!(boots().await?, image("b"));
    assert_eq!(
        annotations(&machine.worker_config(&token).await?)?[format!("{GROUP}/currentImage")],
        image("b")
    );

    // The machine learns what the image was built for, and who must have signed its base.
    let built_for = json!({"metadata": {"annotations": {"osstream.dev/architectures": "s390x"}}});
    api.patch(OS_CONFIG, "worker", &built_for).await?;
    let signed = json!({"registry": {"signingKeys": {"name": "os-keys"}}});
    api.apply(&object(OWN, "ClusterStreamCatalog", "cluster", signed)).await?;
    let (code, said) = machine.ask("GET", "/config/worker", &token, "3.5.0").await?;
    assert!(code == 500 && said.contains("os-keys does not exist"), "{code} {said}");
    cluster.put_config_map(NAMESPACE, "os-keys", json!({"cosign.pub": PUBLIC_KEY})).await?;
    let noted = annotations(&machine.worker_config(&token).await?)?;
    assert_eq!(noted["osstream.dev/architectures"], "s390x");
    assert_eq!(
        noted[osstream_api::machine_configuration::node_annotation::SIGNING_KEYS],
        PUBLIC_KEY
    );
    log += &standby.log();
    cluster.finish(standby).await?;
    api.delete(OS_CONFIG, "worker").await?;
    api.delete(kind::LEASE, &key(OPERATOR)).await?;

    // A given certificate is used as it is, and new keys make the old tokens worthless.
    let [certificate, private, ca] = ["tls.crt", "tls.key", "ca.crt"].map(|key| &keys["data"][key]);
    api.create(&secret(
        "given",
        "data",
        json!({"tls.crt": certificate, "tls.key": private, "ca.crt": ca}),
    ))
    .await?;
    api.delete(SECRET, &key("osstream-ignition")).await?;
    let operator = cluster
        .start_operator(&["--listen-ignition", &address, "--ignition-tls-secret=given"])
        .await?;
    let is_new = |secret: &Value| secret["data"]["token"] != pointer["data"]["token"];
    let renewed = api.wait_for(SECRET, &key("worker-user-data-managed"), is_new).await?;
    machine.worker_config(&decoded(&renewed, "token")?).await?;
    assert_eq!(machine.ask("GET", "/config/worker", &token, "").await?.0, 401);
    assert_eq!(api.get(SECRET, &key("osstream-ignition")).await?["data"]["tls.crt"], Value::Null);
    assert_eq!(items(&renewed["metadata"]["ownerReferences"]).count(), 1);

    log += &operator.log();
    assert!(log.contains("served rendered-worker-"), "{log}");
    assert!(![&token[1..], &masters, "hunter2"].iter().any(|secret| log.contains(secret)), "{log}");
    cluster.finish(operator).await
}
