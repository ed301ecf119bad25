//! Our own reading of a node's OS.

use osstream_core::stream::{satisfies, stream_of, upstream_majority, upstream_vote};

use crate::{NINE, TEN};

#[test]
fn reads_every_os_name_seen_in_public_dumps() {
    let Some(table) = crate::shared("data/os-images.tsv") else { return };
    let rows: Vec<_> = table.lines().skip(1).map(|row| row.split_once('\t').unwrap()).collect();
    assert!(!rows.is_empty());
    for (os_image, stream) in rows {
        // The table names streams only for the systems of OpenShift and bootc.
        let is_of_clouds = |it: &String| {
            [
                "ubuntu-",
                "al2",
                "bottlerocket",
                "cos",
                "azurelinux-",
                "flatcar",
                "talos",
                "gardenlinux",
                "windows-",
            ]
            .iter()
            .any(|name| it.starts_with(name))
        };
        let found = stream_of(os_image).filter(|it| stream != "-" || !is_of_clouds(it));
        assert_eq!(found.as_deref().unwrap_or("-"), stream, "{os_image}");
    }
}

#[test]
fn reads_every_form_of_version() {
    for (version, stream) in [
        ("48.84.202109241901-0 (Ootpa)", Some("rhel-8")),
        ("411.86.202210041459-0", Some("rhel-8")),
        ("415.92.202402201450-0 (Plow)", Some("rhel-9")),
        ("500.102.202607010000-0", Some("rhel-10")),
        ("9.6.20250523-0", Some("rhel-9")),
        ("11.0.20290101-0", Some("rhel-11")),
        ("4.12.3", Some("rhel-8")),
        ("4.22.x", Some("rhel-9")),
        ("4.22.3", Some("rhel-9")),
        ("5.0.x", Some("rhel-10")),
        ("5.0.0", Some("rhel-10")),
        ("", None),
        ("unknown", None),
        ("910.1.2", None),
        ("99999999999999999999999.1", None),
    ] {
        let os_image = format!("Red Hat Enterprise Linux CoreOS {version}");
        assert_eq!(stream_of(&os_image).as_deref(), stream, "{os_image}");
    }
    assert_eq!(stream_of("Debian GNU/Linux 10 (buster)"), None);
}

#[test]
fn centos_satisfies_rhel_of_the_same_version() {
    let centos = "CentOS Stream CoreOS 10.0.20260101-0 (Coughlan)";
    assert!(satisfies(centos, "rhel-10") && satisfies(centos, "centos-10"));
    assert!(!satisfies(centos, "rhel-9"));
    assert!(!satisfies(TEN, "centos-10"));
}

#[test]
fn upstream_needs_over_half_of_the_votes_and_takes_8_for_9() {
    assert_eq!(upstream_majority([NINE, TEN]), None);
    assert_eq!(upstream_majority([NINE, TEN, TEN, "Ubuntu", "Ubuntu"]), Some("rhel-10"));
    assert_eq!(upstream_vote("Red Hat Enterprise Linux CoreOS 411.86.2022-0"), Some("rhel-9"));
}

#[test]
fn reads_the_systems_of_clouds() {
    for (os_image, stream) in [
        ("Ubuntu 22.04.5 LTS", "ubuntu-22.04"),
        ("Amazon Linux 2", "al2"),
        ("Amazon Linux 2023.9.20251110", "al2023"),
        ("Bottlerocket OS 1.50.0 (aws-k8s-1.33)", "bottlerocket"),
        ("Container-Optimized OS from Google", "cos"),
        ("CBL-Mariner/Linux", "azurelinux-2"),
        ("Microsoft Azure Linux 3.0", "azurelinux-3"),
    ] {
        assert_eq!(stream_of(os_image).as_deref(), Some(stream));
    }
}
