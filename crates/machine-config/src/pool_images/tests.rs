use osstream_api::machine_configuration::Stream;
use serde_json::{Value, json};

use super::*;

/// `full` is the default, and `bare` has no extensions.
fn streams() -> Supply {
    let stream = |name: &str, extensions: &str| Stream {
        name: name.into(),
        os_image: format!("{name}-os"),
        os_extensions_image: extensions.into(),
    };
    Supply::Streams(Some(OSImageStreamStatus {
        default_stream: "full".into(),
        available_streams: vec![stream("bare", "bare-os"), stream("full", "full-extensions")],
    }))
}

fn legacy(extensions: Option<&str>) -> Supply {
    let extensions_image = extensions.map(Into::into);
    Supply::Legacy(Some(LegacyImages { os_image: "legacy-os".into(), extensions_image }))
}

fn pool(name: &str, stream: Option<&str>) -> MachineConfigPool {
    let roles = json!([{"key": ROLE, "operator": "In", "values": [WORKER, name]}]);
    let spec = json!({
        "osImageStream": stream.map(|name| json!({"name": name})),
        "machineConfigSelector": {"matchExpressions": roles},
    });
    MachineConfigPool::new(name, serde_json::from_value(spec).unwrap())
}

fn config(name: &str, role: &str, spec: Value) -> MachineConfig {
    let metadata = json!({"name": name, "labels": {ROLE: role}});
    serde_json::from_value(json!({"metadata": metadata, "spec": spec})).unwrap()
}

#[test]
fn a_pool_takes_its_own_stream_then_the_workers_then_the_default() {
    for (name, own, workers, origin, image) in [
        ("infra", Some("full"), Some("bare"), ImageOrigin::Pool, "full-os"),
        ("infra", None, Some("bare"), ImageOrigin::Worker, "bare-os"),
        ("infra", None, None, ImageOrigin::Default, "full-os"),
        ("master", None, Some("bare"), ImageOrigin::Default, "full-os"),
        ("arbiter", None, Some("bare"), ImageOrigin::Default, "full-os"),
    ] {
        let found = resolve(&pool(name, own), Some(&pool(WORKER, workers)), &[], &streams());
        assert_eq!(
            found.map(|images| (images.origin, images.os_image)),
            Ok((origin, image.into()))
        );
    }
}

#[test]
fn with_the_gate_off_a_named_stream_changes_nothing() {
    let images = resolve(&pool(WORKER, Some("full")), None, &[], &legacy(Some("more"))).unwrap();
    assert_eq!((images.origin, images.stream), (ImageOrigin::Legacy, None));
    assert_eq!((&*images.os_image, images.extensions_image), ("legacy-os", Some("more".into())));
}

#[test]
fn what_is_missing_is_never_replaced_by_a_guess() {
    for (supply, reason) in [
        (Supply::Streams(None), "NoCatalog"),
        (Supply::Legacy(None), "NoLegacyImage"),
        (streams(), "StreamUnavailable"),
    ] {
        let refusal = resolve(&pool(WORKER, Some("gone")), None, &[], &supply).unwrap_err();
        assert_eq!(refusal.reason(), reason);
    }
}

#[test]
fn extensions_need_an_extensions_image() {
    let mut configs = vec![
        config("10-rt", "infra", json!({"kernelType": "realtime"})),
        config("20-usb", WORKER, json!({"extensions": ["usbguard"]})),
        config("30-none", WORKER, json!({"extensions": [], "kernelType": "default"})),
        config("40-other", "master", json!({"extensions": ["ipsec"]})),
    ];
    let bare = pool("infra", Some("bare"));
    assert_eq!(
        resolve(&bare, None, &configs, &streams()).unwrap_err().to_string(),
        "stream bare has no extensions image, but MachineConfig 20-usb asks for usbguard, \
         MachineConfig 10-rt asks for the realtime kernel; remove that, or choose a stream that \
         has one"
    );
    let extensions = |pool, configs: &[_], supply| {
        resolve(pool, None, configs, &supply).map(|i| i.extensions_image).map_err(|r| r.reason())
    };
    let full = pool("infra", None);
    assert_eq!(extensions(&full, &configs, streams()), Ok(Some("full-extensions".into())));
    assert_eq!(extensions(&bare, &configs[2..], streams()), Ok(None));
    assert_eq!(extensions(&full, &configs, legacy(None)), Err("NoExtensionsImage"));
    configs.push(config("50-own", WORKER, json!({"baseOSExtensionsContainerImage": "own"})));
    assert_eq!(extensions(&bare, &configs, streams()), Ok(Some("own".into())));
}

#[test]
fn an_os_image_url_wins_unless_the_pool_itself_names_a_stream() {
    let mut configs = [
        config("10-infra", "infra", json!({"osImageURL": "custom"})),
        config("20-empty", "infra", json!({"osImageURL": ""})),
        config("30-generated", "infra", json!({"osImageURL": "old"})),
        config("99-worker", WORKER, json!({"osImageURL": "full-os"})),
    ];
    configs[2].annotations_mut().insert(GENERATED.into(), "1".into());
    let worker = pool(WORKER, Some("full"));
    let resolved = |pool| resolve(pool, Some(&worker), &configs, &streams());

    let (follows, pinned) = (pool("infra", None), pool("infra", Some("full")));
    let custom = resolved(&follows).unwrap();
    assert_eq!((custom.origin, &*custom.os_image), (ImageOrigin::MachineConfig, "custom"));
    let conflict = Refusal::ImageConflict { stream: "full".into(), config: "10-infra".into() };
    assert_eq!(resolved(&pinned), Err(conflict));
    assert_eq!(resolved(&worker).unwrap().origin, ImageOrigin::Pool);
}

#[test]
fn an_empty_selector_picks_nothing_and_a_wrong_one_is_refused() {
    let configs = [config("usb", WORKER, json!({"extensions": ["usbguard"]}))];
    let wrong = json!({"matchExpressions": [{"key": ROLE, "operator": "in", "values": [WORKER]}]});
    for (selector, refused) in
        [(json!(null), None), (json!({}), None), (wrong, Some("InvalidSelector"))]
    {
        let mut pool = pool(WORKER, Some("bare"));
        pool.spec.machine_config_selector = serde_json::from_value(selector).unwrap();
        assert_eq!(resolve(&pool, None, &configs, &streams()).err().map(|r| r.reason()), refused);
    }
}
