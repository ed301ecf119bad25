//! The builder's command lines. No shell reads them, and secrets travel in files.

use crate::{Architecture, ImageName, Recipe};

/// How buildah reaches the registries that it pulls from, or those that it pushes to.
#[derive(Clone, Default)]
pub struct Access {
    /// An `auth.json`.
    pub auth: String,
    pub ca_bundle: Option<String>,
    pub registries_conf: Option<String>,
}

/// Where a build runs.
#[derive(Clone, Default)]
pub struct Site {
    /// An absolute path, under which every file of the build lies.
    pub dir: String,
    pub pull: Access,
    pub push: Access,
}

/// One run of buildah. The steps of a list run in order and share their container storage.
#[derive(Clone)]
pub struct BuildStep {
    pub name: String,
    /// The program and its arguments.
    pub command: Vec<String>,
    /// The directory that must hold `files`.
    pub dir: String,
    pub files: Vec<(&'static str, String)>,
}

impl Site {
    /// A directory that must exist and stay empty, so that `COPY` finds no secret.
    pub fn context(&self) -> String {
        format!("{}/context", self.dir)
    }

    /// The file to which the last step writes the digest that it pushed.
    pub fn digest_file(&self) -> String {
        format!("{}/digest", self.dir)
    }

    /// Builds one architecture's image and pushes it for `target`.
    pub fn image_steps(
        &self,
        recipe: &Recipe,
        architecture: Architecture,
        target: &ImageName,
    ) -> Vec<BuildStep> {
        let local = Self::local_image(recipe, Some(architecture));
        let mut build = self.step("build", &["build"], Some(&self.pull));
        let containerfile = build.attach("Containerfile", &recipe.containerfile(architecture));
        build.command.extend([
            // The only isolation that needs no container runtime inside the builder.
            "--isolation=chroot".into(),
            format!("--platform=linux/{architecture}"),
            "--pull=always".into(),
            format!("--file={containerfile}"),
            format!("--tag={local}"),
            self.context(),
        ]);
        let push = self.push(&["push"], local, &recipe.target_for(architecture, target));
        vec![build, push]
    }

    /// Pushes an index of the architectures' images to `target`.
    pub fn index_steps(
        &self,
        recipe: &Recipe,
        images: &[ImageName],
        target: &ImageName,
    ) -> Vec<BuildStep> {
        let local = Self::local_image(recipe, None);
        let mut steps = vec![self.step("create", &["manifest", "create", &local], None)];
        for (position, image) in images.iter().enumerate() {
            let mut add =
                self.step(&format!("add-{position}"), &["manifest", "add"], Some(&self.push));
            add.command.extend([local.clone(), format!("docker://{image}")]);
            steps.push(add);
        }
        steps.push(self.push(&["manifest", "push", "--all"], local, target));
        steps
    }

    /// The name that the steps leave in container storage, for an architecture or the index.
    pub fn local_image(recipe: &Recipe, architecture: Option<Architecture>) -> String {
        let part = architecture.map_or("index", Architecture::name);
        format!("localhost/osstream-build:{}-{part}", recipe.id())
    }

    fn push(&self, verb: &[&str], local: String, target: &ImageName) -> BuildStep {
        let mut push = self.step("push", verb, Some(&self.push));
        let digest_file = format!("--digestfile={}", self.digest_file());
        push.command.extend([digest_file, local, format!("docker://{target}")]);
        push
    }

    fn step(&self, name: &str, verb: &[&str], access: Option<&Access>) -> BuildStep {
        let dir = format!("{}/{name}", self.dir);
        let mut step = BuildStep { name: name.into(), command: Vec::new(), dir, files: Vec::new() };
        let mut command = vec!["buildah".to_owned()];
        if let Some(rules) = access.and_then(|access| access.registries_conf.as_ref()) {
            command.push(format!("--registries-conf={}", step.attach("registries.conf", rules)));
        }
        command.extend(verb.iter().map(|word| (*word).to_owned()));
        if let Some(access) = access {
            command.push(format!("--authfile={}", step.attach("auth.json", &access.auth)));
            if let Some(bundle) = &access.ca_bundle {
                step.attach("ca.crt", bundle);
                command.push(format!("--cert-dir={}", step.dir));
            }
        }
        BuildStep { command, ..step }
    }
}

impl BuildStep {
    /// Returns the file's path.
    fn attach(&mut self, name: &'static str, content: &str) -> String {
        self.files.push((name, content.into()));
        format!("{}/{name}", self.dir)
    }
}
