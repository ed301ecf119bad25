//! Which Java, Node.js or .NET an image has, and whether that sees its container's memory limit.

use super::Case;
use super::table::Sign;
use crate::finding::Severity::{Blocker, Unchecked, Warning};
use crate::model::launch::Container;

/// The first three numbers of a version, each where it is given.
pub(super) type Version = [Option<u32>; 3];

/// Reads from the first digit, up to a character that is neither a digit nor a separator.
pub(super) fn numbers(text: &str) -> Version {
    let text = text.trim_start_matches(|c: char| !c.is_ascii_digit());
    let end = text.find(|c: char| !c.is_ascii_digit() && !"._u".contains(c)).unwrap_or(text.len());
    let mut parts = text[..end].split(['.', '_', 'u']).map(|part| part.parse().ok());
    [(); 3].map(|()| parts.next().flatten())
}

/// The last part of the image's repository, and its tag.
pub(super) fn name_and_tag(image: &str) -> (&str, &str) {
    let name = image.split('@').next().and_then(|it| it.rsplit('/').next()).unwrap_or_default();
    name.split_once(':').unwrap_or((name, ""))
}

/// The version in the image's configuration, or else in the tag of an image that `is_named`.
fn versions<'a>(
    case: &'a Case,
    container: &'a Container,
    variables: &[&str],
    is_named: bool,
) -> Vec<&'a str> {
    let all = case.image(container).into_iter().flat_map(|facts| &facts.versions);
    let known: Vec<_> =
        all.filter(|(name, _)| variables.contains(&&**name)).map(|(_, it)| &**it).collect();
    match known.is_empty() {
        true => Vec::from_iter(is_named.then_some(name_and_tag(&container.image).1)),
        false => known,
    }
}

#[derive(Clone, Copy)]
struct Java {
    major: u32,
    update: Option<u32>,
    is_openj9: bool,
}

impl Java {
    /// Reads `8u312`, `1.8.0_362`, `jdk-21.0.5+11` and their like.
    fn parse(text: &str, is_openj9: bool) -> Option<Self> {
        let text = text.trim_start_matches(|c: char| !c.is_ascii_digit());
        let [major, second, third] = numbers(text.strip_prefix("1.").unwrap_or(text));
        let update = if text.starts_with("8u") { second } else { third };
        Some(Self { major: major?, update, is_openj9: is_openj9 || text.contains("openj9") })
    }

    /// `first_good` has the first update that is good for each major version that has one. `None`
    /// if the update decides, and is not known.
    fn is_older(self, first_good: &[(u32, u32)], always_good: u32) -> Option<bool> {
        match first_good.iter().find(|(major, _)| *major == self.major) {
            Some((_, good)) => Some(self.update? < *good),
            None => Some(self.major < always_good),
        }
    }
}

/// For a container with a memory limit and no heap size, whose Java `is_bad`.
fn java(case: &Case, is_bad: fn(Java) -> Option<bool>) -> Option<Sign> {
    const NAMES: [&str; 8] =
        ["jdk", "jre", "java", "temurin", "corretto", "semeru", "sapmachine", "liberica"];
    let of_container = |container: &Container| {
        // By default the heap is a quarter of what the JVM takes for the machine.
        container.limits[1].filter(|limit| case.memory == 0 || *limit < case.memory / 4)?;
        container.words.any_of(&["-Xmx", "-XX:MaxRAM="]).is_none().then_some(())?;
        let name = name_and_tag(&container.image).0;
        let is_named = name.split('-').any(|part| NAMES.iter().any(|it| part.ends_with(it)));
        let versions = versions(case, container, &["JAVA_VERSION"], is_named).into_iter();
        let mut found = versions.filter_map(|it| Java::parse(it, name.contains("semeru")));
        let java = found.find(|java| is_bad(*java) != Some(false))?;
        let severity = match is_bad(java) {
            None => Unchecked,
            _ if container.words.any_of(&["\"java\""]).is_some() => Blocker,
            _ => Warning,
        };
        let update = java.update.map(|it| format!(" update {it}")).unwrap_or_default();
        Some((severity, format!("runs Java {}{update} under a memory limit", java.major)))
    };
    case.launch.containers.iter().filter_map(of_container).min_by_key(|(severity, _)| *severity)
}

pub(super) fn java_without_cgroup_v2(case: &Case) -> Option<Sign> {
    java(case, |java| match java.is_openj9 {
        true => java.is_older(&[(8, 382), (11, 20), (17, 8)], 21),
        false => java.is_older(&[(8, 372), (11, 16)], 15),
    })
}

/// Whether it is hit depends on how the kernel was built, so this only warns.
pub(super) fn java_without_proc_cgroups(case: &Case) -> Option<Sign> {
    let sign = java(case, |java| java.is_older(&[(8, 512), (11, 32), (17, 20), (21, 10)], 25));
    sign.filter(|(severity, _)| *severity != Unchecked).map(|(_, what)| (Warning, what))
}

pub(super) fn others_without_cgroup_v2(case: &Case) -> Option<Sign> {
    case.launch.containers.iter().find_map(|container| {
        let name = name_and_tag(&container.image).0;
        let is_dotnet = container.image.contains("dotnet/");
        let runtimes: [(_, &[_], _, _, &[_]); 3] = [
            ("Node.js", &["NODE_VERSION"], name == "node", [20, 3], &["max-old-space-size"]),
            (
                ".NET",
                &["DOTNET_VERSION", "ASPNET_VERSION"],
                is_dotnet,
                [5, 0],
                &["GCHeapHardLimit"],
            ),
            ("cAdvisor", &[], name == "cadvisor", [0, 43], &[]),
        ];
        runtimes.into_iter().find_map(|(runtime, variables, is_named, first_good, flags)| {
            let matters = flags.is_empty() || container.limits[1].is_some();
            let mut found = versions(case, container, variables, is_named).into_iter().map(numbers);
            let [major, ..] = found.find(|[major, minor, _]| {
                major.is_some_and(|major| [major, minor.unwrap_or(u32::MAX)] < first_good)
            })?;
            (matters && container.words.any_of(flags).is_none())
                .then(|| (Warning, format!("runs {runtime} {}", major.unwrap_or_default())))
        })
    })
}
