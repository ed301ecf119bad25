//! OpenShift's own test suites for its kinds, run against osstream's CRDs.
//!
//! osstream words its messages differently, so an expected message cannot be matched. Each case is
//! therefore also run against OpenShift's CRD, under another group, and both must refuse the same
//! fields.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use osstream_lab::object::{items, name, text};
use osstream_lab::{Api, eventually, kind, shared};
use serde_json::{Value, json};

use crate::harness::Cluster;

#[derive(Debug, PartialEq)]
enum Outcome {
    Stored(Value),
    /// The key under which the suite expects this refusal, and the fields and reasons given.
    Refused(&'static str, BTreeSet<(String, String)>),
}

struct Subject<'a> {
    api: &'a Api,
    crd: String,
    version: &'a str,
}

impl Subject<'_> {
    fn api_version(&self) -> String {
        format!("{}/{}", self.crd.split_once('.').unwrap().1, self.version)
    }

    fn path(&self, rest: &str) -> String {
        format!("/apis/{}/{}{rest}", self.api_version(), self.crd.split('.').next().unwrap())
    }

    fn parse(&self, yaml: &Value) -> Result<Value> {
        let mut object: Value = serde_saphyr::from_str(text(yaml))?;
        object["apiVersion"] = json!(self.api_version());
        object["metadata"]["generateName"] = json!("test-");
        Ok(object)
    }

    async fn send(&self, method: &str, rest: &str, body: &Value) -> kube::Result<Value> {
        let request = http::Request::builder().method(method).uri(self.path(rest));
        let request = request.header("content-type", "application/json");
        self.api.client().request(request.body(body.to_string().into_bytes()).unwrap()).await
    }

    /// Writes `object` over `stored`, or only its status.
    async fn replace(&self, stored: &Value, object: &Value, part: &str) -> kube::Result<Value> {
        let mut next = object.clone();
        next["metadata"]["name"] = stored["metadata"]["name"].clone();
        next["metadata"]["resourceVersion"] = stored["metadata"]["resourceVersion"].clone();
        if part == "/status" && object.get("status").is_none() {
            return Ok(stored.clone());
        }
        self.send("PUT", &format!("/{}{part}", name(stored)), &next).await
    }

    /// Stores an object that only a looser CRD admits, then puts the CRD back.
    async fn create_under_patches(&self, object: &Value, patches: &Value) -> Result<Value> {
        let strict = self.api.get(kind::CRD, &self.crd).await?;
        let mut loose = strict.clone();
        json_patch::patch(
            &mut loose,
            &serde_json::from_value::<json_patch::Patch>(patches.clone())?,
        )?;
        let versions = |crd: &Value| json!({"spec": {"versions": crd["spec"]["versions"]}});
        self.api.patch(kind::CRD, &self.crd, &versions(&loose)).await?;
        let stored =
            eventually("the loose CRD", async || Ok(self.send("POST", "", object).await?));
        let stored = stored.await?;
        self.api.patch(kind::CRD, &self.crd, &versions(&strict)).await?;
        eventually("the strict CRD", async || {
            let answer = self.send("POST", "?dryRun=All", object).await;
            ensure!(matches!(answer, Err(kube::Error::Api(status)) if status.is_invalid()));
            Ok(())
        })
        .await?;
        Ok(stored)
    }

    async fn run(&self, case: &Value) -> Result<Outcome> {
        let initial = self.parse(&case["initial"])?;
        let created = match case.get("initialCRDPatches") {
            Some(patches) => self.create_under_patches(&initial, patches).await?,
            None => match self.send("POST", "", &initial).await {
                Err(error) if case.get("updated").is_none() => {
                    return refusal("expectedError", error);
                }
                answer => answer?,
            },
        };
        let outcome = match case.get("updated") {
            None => Outcome::Stored(content(created.clone())),
            Some(updated) => {
                let stored = self.replace(&created, &initial, "/status").await?;
                self.update(&stored, &self.parse(updated)?).await?
            }
        };
        self.send("DELETE", &format!("/{}", name(&created)), &json!({})).await?;
        Ok(outcome)
    }

    async fn update(&self, stored: &Value, updated: &Value) -> Result<Outcome> {
        let stored = match self.replace(stored, updated, "").await {
            Ok(stored) => stored,
            Err(error) => return refusal("expectedError", error),
        };
        match self.replace(&stored, updated, "/status").await {
            Ok(stored) => Ok(Outcome::Stored(content(stored))),
            Err(error) => refusal("expectedStatusError", error),
        }
    }
}

fn refusal(key: &'static str, error: kube::Error) -> Result<Outcome> {
    match error {
        kube::Error::Api(status) if status.is_invalid() => {
            let causes = status.details.into_iter().flat_map(|details| details.causes);
            Ok(Outcome::Refused(key, causes.map(|cause| (cause.field, cause.reason)).collect()))
        }
        error => Err(error.into()),
    }
}

fn content(object: Value) -> Value {
    json!({"spec": object["spec"], "status": object["status"]})
}

fn read(path: &Path) -> Result<Value> {
    Ok(serde_saphyr::from_str(&fs::read_to_string(path)?)?)
}

#[tokio::test]
async fn the_same_objects_are_accepted_defaulted_and_refused() -> Result<()> {
    let Some(upstream) = shared("upstream") else { return Ok(()) };
    let cluster = Cluster::installed(&["--standalone", "--crds-only"]).await?;
    let (api, mut cases) = (&cluster.api, 0);

    for crd in api.list(kind::CRD, "").await? {
        let plural = text(&crd["spec"]["names"]["plural"]);
        let versions = items(&crd["spec"]["versions"]).map(|version| text(&version["name"]));
        for version in versions.filter(|_| crd["spec"]["group"] != "osstream.dev") {
            let mut original = read(&upstream.join(format!("crds/{plural}.{version}.crd.yaml")))?;
            original["spec"]["group"] = json!(format!("{version}.upstream.example"));
            original["metadata"] = json!({"name": format!("{plural}.{version}.upstream.example")});
            api.apply(&original).await?;
            let ours = Subject { api, crd: name(&crd).into(), version };
            let theirs = Subject { api, crd: name(&original).into(), version };

            for file in fs::read_dir(upstream.join(format!("crd-tests/{plural}.{version}")))? {
                let tests = &read(&file?.path())?["tests"];
                for case in items(&tests["onCreate"]).chain(items(&tests["onUpdate"])) {
                    let title = format!("{plural}.{version}: {}", case["name"]);
                    let outcome = ours.run(case).await.with_context(|| title.clone())?;
                    match &outcome {
                        Outcome::Refused(key, _) => {
                            assert!(case[key].is_string(), "{title}: {outcome:?}")
                        }
                        Outcome::Stored(stored) => {
                            let refusals = [&case["expectedError"], &case["expectedStatusError"]];
                            assert!(
                                refusals.iter().all(|r| text(r).is_empty()),
                                "{title}: accepted"
                            );
                            if let Some(expected) = case.get("expected") {
                                assert_eq!(*stored, content(ours.parse(expected)?), "{title}");
                            }
                        }
                    }
                    assert_eq!(
                        outcome,
                        theirs.run(case).await.context("upstream's CRD")?,
                        "{title}"
                    );
                    cases += 1;
                }
            }
        }
    }
    println!("{cases} cases");
    ensure!(cases > 0);
    Ok(())
}
