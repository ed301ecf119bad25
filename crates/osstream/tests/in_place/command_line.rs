//! `osstream agent` without a cluster.

use anyhow::Result;

use crate::installed::{osstream, stdout};

#[tokio::test]
async fn a_unit_keeps_each_argument_one_word() -> Result<()> {
    let args = ["agent", "--node=a", "--kubeconfig=/etc/my \"50%\"\n$HOME", "unit", "agent"];
    let unit = stdout(osstream(&args).output().await?)?;
    let command = r#"ExecStart=osstream agent --health-timeout=600s --kubeconfig "/etc/my \"50%%\"\x0a$$HOME" --node "a""#;
    assert!(unit.lines().any(|line| line == command), "{unit}");
    let first = stdout(osstream(&["agent", "unit", "first-boot"]).output().await?)?;
    assert!(first.contains("\nBefore=kubelet.service\n") && first.contains("s first-boot\n"));
    Ok(())
}

#[tokio::test]
async fn wrong_usage_is_explained_and_writes_nothing() -> Result<()> {
    let empty = tempfile::tempdir()?;
    for (args, advice) in [
        (&[][..], "--node NAME"),
        (&["guard"], "not the root of a running host"),
        (&["first-boot"], "give --root"),
        (&["--health-timeout=soon", "guard"], "duration"),
    ] {
        let output = osstream(&["agent", "--root"]).arg(empty.path()).args(args).output().await?;
        let said = String::from_utf8(output.stderr)?;
        assert!(output.status.code() == Some(2) && said.contains(advice), "{args:?}: {said}");
    }
    assert_eq!(empty.path().read_dir()?.count(), 0);
    Ok(())
}
