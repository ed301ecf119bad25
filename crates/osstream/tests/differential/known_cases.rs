//! Clusters rebuilt from public bug reports, each with its verdict.
//! The verdicts are those of a plain drain, which adds no pod.

use crate::plan::Plan;

#[test]
fn every_known_case_gets_its_verdict_and_names_its_culprit() {
    let Some(cases) = osstream_lab::shared("cases") else { return };
    let expected = std::fs::read_to_string(cases.join("expected.tsv")).unwrap();
    let rows: Vec<Vec<&str>> =
        expected.lines().skip(1).map(|row| row.split('\t').collect()).collect();
    assert!(!rows.is_empty());
    for row in rows {
        let (name, verdict, mention) = (row[0], row[1], row[2]);
        let plan = Plan::of("old", &cases.join(format!("{name}.yaml")), &["--no-surge"]).unwrap();
        assert_eq!(plan.is_ready, verdict == "ok", "{name}: {plan:#?}");
        let names_it =
            |blocker: &serde_json::Value| blocker["message"].as_str().unwrap().contains(mention);
        assert!(plan.is_ready || plan.blockers.iter().any(names_it), "{name}: {plan:#?}");
        assert!(!format!("{:?}", plan.blockers).contains("portal"), "{name}: {plan:#?}");
    }
}
