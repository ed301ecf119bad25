//! The files that come with an image, and ostree's merge of `/etc`.

use std::fs;
use std::path::Path;

use anyhow::Result;

use super::{Machine, State, write};

impl Machine {
    /// Gives an image a file under `/usr`. One under `/usr/etc` is a default for `/etc`.
    pub fn ship(&self, image: &str, path: &str, body: &str) -> Result<()> {
        self.state().shipped.entry(image.into()).or_default().insert(path.into(), body.into());
        if self.booted().image == image {
            self.write(path, body)?;
            if let Some(name) = path.strip_prefix("/usr/etc/") {
                self.write(&format!("/etc/{name}"), body)?;
            }
        }
        Ok(())
    }
}

impl State {
    pub(super) fn files_of(&self, image: &str) -> impl Iterator<Item = (&String, &String)> {
        self.shipped.get(image).into_iter().flatten()
    }

    /// Whatever in `etc` equals the booted image's default becomes the next image's.
    pub(super) fn merge_defaults(&self, etc: &Path, next: &str) -> Result<()> {
        let default = |image: &str, path: &String| self.shipped.get(image)?.get(path);
        for (path, _) in self.files_of(&self.booted.image).chain(self.files_of(next)) {
            let Some(name) = path.strip_prefix("/usr/etc/") else { continue };
            let file = etc.join(name);
            if fs::read_to_string(&file).ok().as_ref() == default(&self.booted.image, path) {
                match default(next, path) {
                    Some(body) => write(&file, body)?,
                    None => fs::remove_file(&file)?,
                }
            }
        }
        Ok(())
    }

    pub(super) fn swap_usr(&self, left: &str) -> Result<()> {
        self.files_of(left).try_for_each(|(path, _)| fs::remove_file(self.path(path)))?;
        let mut files = self.files_of(&self.booted.image);
        Ok(files.try_for_each(|(path, body)| write(&self.path(path), body))?)
    }
}
