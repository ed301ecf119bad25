//! Decides whether a node runs the stream or image that a move aims at.

use super::Node;
use crate::profile::{CloudOs, counts_as, is_shown_by_os_image, stream_of};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Target<'a> {
    /// A stream, or the image where no stream was named.
    pub name: &'a str,
    /// For a MachineDeployment, the image that the template of each Machine must have.
    pub image: Option<&'a str>,
}

impl<'a> Target<'a> {
    pub fn stream(name: &'a str) -> Self {
        Self { name, image: None }
    }

    /// Whether the node is on the target. `None` if neither its OS nor its Machine tells.
    pub fn is_met_by(self, node: &Node) -> Option<bool> {
        // A stream that someone named may well be built on Ubuntu or its like.
        let tells = |running: &String| {
            is_shown_by_os_image(self.name) || CloudOs::of_stream(running).is_none()
        };
        let by_os = stream_of(&node.os_image).filter(tells).map(|it| counts_as(&it, self.name));
        let by_making = match self.image {
            Some(image) => Some(node.image()? == image),
            None => node.stream.as_deref().map(|stream| stream == self.name),
        };
        // An image can be listed under the wrong stream, so the OS that the node reports decides.
        match by_making {
            Some(true) if is_shown_by_os_image(self.name) => by_os.or(by_making),
            _ => by_making.or(by_os),
        }
    }

    /// Why a node is not on the target. It completes a sentence about the node.
    pub fn miss(self, node: &Node) -> String {
        match (self.image, node.image(), &node.stream) {
            (Some(_), None, _) => "has a Machine whose template was not seen".into(),
            (Some(_), Some(""), _) => "was made from a template that names no image".into(),
            (Some(wanted), Some(image), _) if wanted != image => format!("was made from {image}"),
            (None, _, Some(stream)) if **stream != *self.name => format!("was made for {stream}"),
            _ if stream_of(&node.os_image).is_none() => {
                format!("reports the OS {:?}", node.os_image)
            }
            _ => format!("runs {}", node.os_image),
        }
    }
}

impl Node {
    /// The image in the template of its Machine; empty where that names none.
    pub fn image(&self) -> Option<&str> {
        self.origin.as_ref()?.image.as_deref()
    }

    /// The stream that the node was created for, unless its OS contradicts that; else its OS's
    /// stream.
    pub fn running(&self) -> Option<String> {
        let made_for = self.stream.as_deref();
        (made_for.filter(|stream| Target::stream(stream).is_met_by(self) == Some(true)))
            .map_or_else(|| stream_of(&self.os_image), |stream| Some(stream.into()))
    }
}
