//! `osstream node-image`.

use anyhow::Result;
use serde_json::{Value, json};

use crate::harness::{osstream, stdout};

#[tokio::test]
async fn it_prints_the_version_mode_and_image() -> Result<()> {
    let args = ["node-image", "v1.27.1", "--image", "r.example/node:dev", "-o", "json"];
    let found: Value = serde_json::from_str(&stdout(osstream(&args).output().await?)?)?;
    let expected = json!({"version": "1.27.1", "mode": "kind 0.19", "image": "r.example/node:dev"});
    assert_eq!(found, expected);

    let guess = osstream(&["node-image", "1.40.0"]).output().await?;
    assert!(String::from_utf8_lossy(&guess.stderr).contains("a guess"));
    assert!(stdout(guess)?.ends_with("Image    kindest/node:v1.40.0\n"));

    let wrong = osstream(&["node-image", "1.30"]).output().await?;
    assert_eq!((wrong.status.code(), wrong.stdout.len()), (Some(2), 0));
    Ok(())
}
