//! HyperShift's rules, case by case.

use osstream_core::stream::{self, Reason, Request, StreamError};
use serde_json::{Value, json};

/// Runs every case of one section, and compares the whole of what it expects.
fn holds(file: &str, section: &str, run: impl Fn(&Value, &Value) -> Value) {
    let Some(text) = crate::shared(&format!("upstream/vectors/{file}.json")) else { return };
    let vectors: Value = serde_json::from_str(&text).unwrap();
    let cases = vectors[section].as_array().unwrap();
    assert!(!cases.is_empty());
    for case in cases {
        assert_eq!(run(&case["input"], &case["expect"]), case["expect"], "{}", case["name"]);
    }
}

fn resolution(input: &Value, expected: &Value) -> Value {
    let request = Request {
        release: input["release"].as_str().unwrap(),
        spec: input["spec"].as_str(),
        status: input["status"].as_str(),
        gate: input["gate"].as_bool().unwrap_or(true),
        runc: input["runc"] == true,
    };
    let error = match stream::resolve(request) {
        Ok(resolved) => return json!({"stream": resolved.stream}),
        Err(error) => error,
    };
    let code = match error {
        StreamError::ReleaseTooOld(_) => "release-too-old",
        StreamError::RuncConflict => "runc-conflict",
        StreamError::UnknownStream(_) => "unknown-stream",
        StreamError::BadVersion(_) => "bad-version",
        StreamError::Downgrade | StreamError::Removal => "transition",
    };
    match expected.get("message") {
        Some(_) => json!({"error": code, "message": error.to_string()}),
        None => json!({"error": code}),
    }
}

#[test]
fn resolution_vectors() {
    holds("stream-resolution", "base", resolution);
    holds("stream-resolution", "controller", resolution);
}

#[test]
fn transition_vectors() {
    holds("stream-resolution", "specTransitions", |input, _| {
        match stream::check_transition(input["old"].as_str(), input["new"].as_str()) {
            Ok(()) => json!({"allowed": true}),
            Err(error) => json!({"allowed": false, "message": error.to_string()}),
        }
    });
}

#[test]
fn hash_term_vectors() {
    holds("stream-resolution", "hashStreamTerm", |input, _| {
        let (release, spec) = (input["release"].as_str().unwrap(), input["spec"].as_str());
        json!({"streamTerm": stream::hash_term(release, spec, input["runc"] == true).unwrap()})
    });
}

#[test]
fn vote_vectors() {
    holds(
        "observed-stream",
        "classify",
        |input, _| json!({"stream": stream::upstream_vote(input["osImage"].as_str().unwrap())}),
    );
    holds("observed-stream", "pool", |input, _| {
        let images = input["osImages"].as_array().unwrap().iter().filter_map(Value::as_str);
        let majority = stream::upstream_majority(images);
        json!({"majority": majority, "status": majority.or(input["previousStatus"].as_str())})
    });
}

#[test]
fn a_pin_beats_the_status_which_beats_the_gate_which_beats_the_release() {
    let (nine, ten) = (Some("rhel-9"), Some("rhel-10"));
    for (release, spec, status, gate, runc, expected) in [
        ("4.21.7", None, None, true, false, Ok(("rhel-9", Reason::ReleaseDefault))),
        ("5.0.0-rc.1", None, None, true, false, Ok(("rhel-10", Reason::ReleaseDefault))),
        ("5.2.1", None, None, true, true, Ok(("rhel-9", Reason::RuncFallback))),
        ("5.2.1", None, None, false, false, Ok(("rhel-9", Reason::GateOff))),
        ("5.2.1", None, ten, false, true, Ok(("rhel-10", Reason::Observed))),
        ("5.2.1", nine, ten, true, false, Ok(("rhel-9", Reason::Explicit))),
        ("5.2.1", ten, nine, true, true, Err(StreamError::RuncConflict)),
        ("4.23.1", ten, None, true, true, Err(StreamError::ReleaseTooOld("4.23.1".into()))),
        ("5.2.1", Some("sles"), None, true, false, Err(StreamError::UnknownStream("sles".into()))),
        ("5", None, None, true, false, Err(StreamError::BadVersion("5".into()))),
    ] {
        let request = Request { release, spec, status, gate, runc };
        assert_eq!(stream::resolve(request).map(|r| (r.stream, r.reason)), expected, "{request:?}");
    }
}

#[test]
fn a_pin_can_only_move_forward() {
    assert_eq!(stream::check_transition(None, Some("rhel-9")), Ok(()));
    assert_eq!(stream::check_transition(Some("rhel-9"), Some("rhel-10")), Ok(()));
    assert_eq!(stream::check_transition(Some("rhel-9"), None), Err(StreamError::Removal));
    let back = stream::check_transition(Some("rhel-10"), Some("rhel-9"));
    assert_eq!(back, Err(StreamError::Downgrade));
}
