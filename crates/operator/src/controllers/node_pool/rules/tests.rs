use serde_json::Value;

use super::*;

fn pool(mut spec: Value, status: Value) -> NodePool {
    spec["clusterName"] = json!("a");
    if spec["platform"].is_null() {
        spec["platform"] = json!({"type": "Docker"});
    }
    if spec["distributionVersion"].is_null() && spec["version"].is_null() {
        spec["version"] = json!("v1.34.1");
    }
    serde_json::from_value(json!({"metadata": {}, "spec": spec, "status": status})).unwrap()
}

/// The stream and the image, or why there are none.
fn choose(pool: &NodePool, runc: bool) -> String {
    let document = |image: &str| json!({"architectures": {"x86_64": {"images": {"docker": {"image": image}}}}});
    let catalog = json!({
        "defaultStream": "rhel-10",
        "bootImages": {"rhel-9": document("nine"), "rhel-10": document("ten")},
    });
    let chosen = version(pool, &Resolver::default()).and_then(|version| {
        let (platform, catalog) =
            (Some("docker".into()), Ok(serde_json::from_value(catalog).unwrap()));
        let choices = Choices { pool, version: &version, platform, catalog };
        let stream = choices.stream(runc)?;
        let image = choices.image(stream.as_deref())?;
        Ok([stream, image].map(|part| part.unwrap_or("-".into())).join(" "))
    });
    chosen.unwrap_or_else(|cause| cause.message)
}

#[test]
fn the_stream_is_the_pin_or_what_the_pool_has_or_a_default() {
    let pin = |name: &str| json!({"osImageStream": {"name": name}});
    let release = |version: &str| json!({"distributionVersion": version});
    let has = |stream: Option<&str>| json!({"target": {"version": "v1.34.1", "stream": stream}});
    let none = Value::Null;
    let too_old = json!({"distributionVersion": "4.21.0", "osImageStream": {"name": "rhel-10"}});
    for (spec, status, runc, expected) in [
        (json!({}), none.clone(), false, "rhel-10 ten"),
        (json!({}), none.clone(), true, "rhel-9 nine"),
        (json!({}), has(Some("rhel-9")), false, "rhel-9 nine"),
        (json!({}), has(None), false, "- -"),
        (json!({}), has(Some("rhel-10")), true, "incompatible with runc"),
        (json!({"arch": "arm64"}), none.clone(), false, "- -"),
        (pin("rhel-10"), has(Some("rhel-9")), false, "rhel-10 ten"),
        (pin("rhel-10"), none.clone(), true, "incompatible with runc"),
        (pin("rhel-9"), pin("rhel-10"), false, "downgrade from rhel-10 to rhel-9"),
        (pin("mine"), none.clone(), false, "streams that have one: rhel-10, rhel-9"),
        (release("v4.17.0"), none.clone(), false, "rhel-9 nine"),
        (release("5.0.0"), none.clone(), false, "rhel-10 ten"),
        (release("5.0.0"), none.clone(), true, "rhel-9 nine"),
        (release("5.0.0"), has(Some("rhel-9")), false, "rhel-9 nine"),
        (too_old, none.clone(), false, "requires OCP >= 5.0"),
        (json!({"platform": {"type": "Docker", "docker": {"image": "own"}}}), none, false, "- own"),
    ] {
        let found = choose(&pool(spec.clone(), status), runc);
        assert!(found.contains(expected), "{spec}: {found}");
    }
}

#[test]
fn the_first_listed_image_that_fits_comes_before_the_catalog() {
    let listed = json!([
        {"stream": "rhel-9", "version": "v1.3", "image": "other minor"},
        {"stream": "rhel-9", "version": "1.34.2", "image": "other patch"},
        {"stream": "rhel-9", "arch": "arm64", "image": "other architecture"},
        {"stream": "rhel-9", "version": "v1.34", "image": "fits"},
        {"stream": "rhel-9", "image": "too late"},
    ]);
    assert_eq!(choose(&pool(json!({"bootImages": listed}), Value::Null), false), "rhel-9 fits");
}

#[test]
fn a_version_is_checked_against_the_one_that_every_machine_has() {
    let change = |spec| version(&pool(spec, json!({"version": "v1.30.4"})), &Resolver::default());
    let same = change(json!({"distributionVersion": "v4.17.0"})).unwrap();
    assert_eq!((&*same.field, same.is_change), ("v1.30.4", false));
    let next = change(json!({"distributionVersion": "v1.31.2+k3s1"})).unwrap();
    assert_eq!((&*next.field, next.is_change), ("v1.31.2+k3s1", true));
    for (spec, reason) in [
        (json!({"version": "1.32.0"}), "SkippedMinor"),
        (json!({"distributionVersion": "4.16.0"}), "Downgrade"),
        (json!({"distributionVersion": "spring"}), "UnknownVersion"),
    ] {
        assert_eq!(change(spec).unwrap_err().reason, reason);
    }
}

#[test]
fn a_pause_ends_at_its_time_and_autoscaling_keeps_the_size() {
    let now = "2030-01-01T00:00:00Z".parse().unwrap();
    let paused =
        |until: &str| pause(&pool(json!({"pausedUntil": until}), Value::Null), now).is_some();
    let times = ["2030-01-01T00:00:01Z", "2030-01-01T00:30:00+01:00", "2030-13-45T00:00:00Z"];
    assert_eq!(
        (times.map(paused), paused("true"), paused("false")),
        ([true, false, true], true, false)
    );

    let bounded = pool(json!({"autoScaling": {"min": 2, "max": 4}}), Value::Null);
    assert_eq!([None, Some(3), Some(9)].map(|present| size(&bounded, present)), [2, 3, 4]);
    assert_eq!(size(&pool(json!({}), Value::Null), Some(3)), 0);
}
