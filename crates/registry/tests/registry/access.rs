//! Credentials, certificates, redirects and proxies.

use anyhow::Result;
use osstream_lab::registry::{
    self as lab, Auth, Fault, Image, PASSWORD, REFRESH_TOKEN, Registry, USER, login,
};
use osstream_registry::{Cause, Client, Credentials, Proxy, Settings};
use serde_json::{Value, json};

use crate::{BOTH, client, from_release, settings, streams_of};

fn logged_in(registry: &Registry, auths: Value) -> Client {
    let mut credentials = Credentials::default();
    credentials.add_docker_config(json!({"auths": auths}).to_string().as_bytes()).unwrap();
    Client::new(Settings { credentials, ..settings(registry) }).unwrap()
}

#[tokio::test]
async fn each_repository_gets_its_own_credentials() -> Result<()> {
    for auth in [Auth::Basic, Auth::Token] {
        let registry = Registry::start(auth).await?;
        let ours = registry.push("team/os:9", &Image::bootc()).await?;
        let theirs = registry.push("other/os:9", &Image::bootc()).await?;
        let host = registry.host();
        let client = logged_in(
            &registry,
            json!({
                host: {"username": USER, "password": "stale-secret"},
                format!("{host}/team"): {"auth": login()},
            }),
        );
        assert_eq!(client.inspect(&ours).await?.pinned, ours);
        let error = client.inspect(&theirs).await.unwrap_err();
        assert!(matches!(error.cause, Cause::Denied { had_credentials: true, .. }), "{error}");
        assert!(!format!("{error} {error:?}").contains("stale-secret"));
        let error = logged_in(&registry, json!({})).inspect(&ours).await.unwrap_err();
        assert!(error.to_string().contains("supply a pull secret"), "{error}");
    }
    Ok(())
}

#[tokio::test]
async fn tokens_come_anonymously_or_for_an_identity_token() -> Result<()> {
    let registry = Registry::start(Auth::Token).await?;
    let public = registry.push("public/os:9", &Image::bootc()).await?;
    let private = registry.push("private/os:9", &Image::bootc()).await?;
    assert_eq!(logged_in(&registry, json!({})).inspect(&public).await?.pinned, public);
    let client = logged_in(&registry, json!({registry.host(): {"identitytoken": REFRESH_TOKEN}}));
    assert_eq!(client.inspect(&private).await?.pinned, private);
    Ok(())
}

#[tokio::test]
async fn a_token_that_is_no_longer_accepted_is_replaced() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    let challenge =
        format!(r#"Bearer realm="https://{}/token",service="lab-registry""#, front.host());
    front.inject_times("/blobs/", Fault::Challenge(challenge), 1);
    assert_eq!(client(&registry).inspect(&pinned).await?.pinned, pinned);
    assert_eq!(front.take_log().iter().filter(|e| e.path == "/token").count(), 2);
    Ok(())
}

#[tokio::test]
async fn an_expired_token_is_renewed_before_it_is_refused() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Token).await?;
    registry.push("me/os:9", &Image::bootc()).await?;
    registry.announce_token_lifetime(1);
    let (client, tagged) = (client(&registry), format!("{}/me/os:9", registry.host()));
    client.inspect(&tagged).await?;
    tokio::time::sleep(std::time::Duration::from_secs(1)).await;
    front.take_log();
    client.inspect(&tagged).await?;
    let paths: Vec<_> = front.take_log().into_iter().map(|exchange| exchange.path).collect();
    assert_eq!(paths, ["/token", "/v2/me/os/manifests/9"]);
    Ok(())
}

#[tokio::test]
async fn credentials_do_not_follow_a_redirect_to_another_host() -> Result<()> {
    for auth in [Auth::Basic, Auth::Token] {
        let (registry, front) = Registry::start_with_front(auth).await?;
        let release = registry.push_release("5.0.0", BOTH, &[]).await?;
        let storage = registry.storage().await?;
        front.inject("/blobs/", Fault::Redirect(format!("https://{}", storage.host())));
        // A second hop within the storage host must not bring them back.
        storage.inject_times("", Fault::Redirect(format!("https://{}", storage.host())), 1);
        let sources = from_release(&release.tagged);
        assert_eq!(client(&registry).discover(&sources).await.streams, streams_of(&release));

        let challenge = format!(r#"Bearer realm="https://{}/token""#, storage.host());
        storage.inject("", Fault::Challenge(challenge));
        let found = client(&registry).discover(&sources).await;
        assert_eq!(found.missed[0].error.cause.reason(), "AccessDenied");
        assert!(!format!("{found:?}").contains("signed=yes"));

        let log = storage.take_log();
        assert_eq!(log.len(), 7, "five blobs, one hop and one refusal");
        assert!(log.iter().all(|e| e.authorization.is_none() && e.path != "/token"), "{log:?}");
    }
    Ok(())
}

#[tokio::test]
async fn nothing_is_sent_from_tls_to_plain_http() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    let plain = registry.plain_storage().await?;
    for fault in [
        Fault::Redirect(format!("http://{}", plain.host())),
        Fault::Challenge(format!(r#"Bearer realm="http://{}/token""#, plain.host())),
    ] {
        front.inject_times("", fault, 1);
        let error = client(&registry).inspect(&pinned).await.unwrap_err();
        assert!(error.to_string().contains("HTTPS"), "{error}");
    }
    assert!(plain.take_log().is_empty());
    Ok(())
}

#[tokio::test]
async fn a_private_ca_must_be_supplied_or_waived() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    let (self_signed, certificate) = registry.self_signed_storage().await?;
    let elsewhere = pinned.replace(registry.host(), self_signed.host());
    for (image, ca) in [(&pinned, registry.ca_pem()), (&elsewhere, &certificate)] {
        let trusting = |ca: &str| Settings { ca_bundles: vec![ca.into()], ..settings(&registry) };
        let other = if ca == certificate { registry.ca_pem() } else { &certificate };
        let mut wrong = trusting(other);
        let error = Client::new(wrong.clone())?.inspect(image).await.unwrap_err();
        assert!(matches!(error.cause, Cause::Untrusted { .. }), "{error}");
        let as_saved = format!("\u{feff}{}", ca.replace('\n', "\r\n    "));
        let mut right = Settings { ca_bundles: Vec::new(), ..settings(&registry) };
        right.add_ca_bundle(as_saved.as_bytes())?;
        assert!(Client::new(right)?.inspect(image).await?.is_bootable());
        wrong.mirrors.allow_insecure(image.split_once('/').unwrap().0)?;
        assert!(Client::new(wrong)?.inspect(image).await?.is_bootable());
    }
    assert!(
        Client::new(Settings { ca_bundles: vec!["text".into()], ..settings(&registry) }).is_err()
    );
    Ok(())
}

#[tokio::test]
async fn a_registry_on_this_machine_may_speak_plain_http() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let plain = registry.plain_storage().await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    let pinned = pinned.replace(registry.host(), plain.host());
    assert_eq!(client(&registry).inspect(&pinned).await?.pinned, pinned);
    Ok(())
}

#[tokio::test]
async fn a_proxy_is_used_unless_the_host_is_exempt() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let pinned = registry.push("me/os:9", &Image::bootc()).await?;
    let proxy = lab::Proxy::start(registry.host()).await?;
    let through = |url: String, no_proxy: &str| Settings {
        proxy: Proxy { https: Some(url), http: None, no_proxy: no_proxy.into() },
        ..settings(&registry)
    };
    Client::new(through(proxy.url(), "a.test, 127.0.0.0/8"))?.inspect(&pinned).await?;
    assert_eq!(proxy.tunnels(), 0);
    Client::new(through(proxy.url(), "a.test"))?.inspect(&pinned).await?;
    assert!(proxy.tunnels() > 0);

    let wrong = through(proxy.url().replace(PASSWORD, "stale-secret"), "");
    let error = Client::new(wrong.clone())?.inspect(&pinned).await.unwrap_err();
    assert!(error.to_string().contains("proxy"), "{error}");
    let shown = format!("{wrong:?} {error:?}");
    assert!(!shown.contains("stale-secret") && !shown.contains(PASSWORD));
    Ok(())
}
