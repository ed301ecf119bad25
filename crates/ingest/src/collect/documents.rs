//! Finds the objects in a document, and notices one that was cut short.

use osstream_core::boot_image::PLAIN_METADATA;
use serde_json::Value;

use super::skipping::{is_placeholder, template_note};
use super::{Collector, Decode, Found, List, Raw};
use crate::error::{Fault, SAVE_AGAIN};
use crate::layout::Format;
use crate::read::{self, File, ItemType, Part, Piece, Role, Type};
use crate::{kinds, wire};

impl<T> Collector<T> {
    pub(super) fn open(&mut self, piece: &Piece, decode: Decode<T>) -> Result<(), Fault> {
        let Piece { line, text, .. } = piece;
        match piece.role {
            Role::JsonItem => self.item(piece, *line, text, decode),
            Role::JsonDocument(items) => self.document(piece, *line, text, items, decode),
            Role::YamlDocument { .. } | Role::YamlItems => {
                let json = read::yaml::to_json(text).map_err(|fault| fault.counted_from(*line))?;
                if !matches!(json.trim_ascii_start(), [b'{' | b'[', ..]) {
                    return stray_text(piece, &json);
                }
                read::parts_of(&json, *line, &mut |part| match part {
                    Part::Head(_) => Ok(()),
                    Part::Item { line, text } => self.item(piece, line, &text, decode),
                    Part::Rest { .. } if piece.role == Role::YamlItems => Ok(()),
                    Part::Rest { line, text, items } => {
                        self.document(piece, line, &text, items, decode)
                    }
                })
            }
        }
    }

    fn item(&mut self, of: &Piece, line: u64, json: &[u8], decode: Decode<T>) -> Result<(), Fault> {
        let own = Type::of(json);
        let item_type = if own.kind.is_empty() { of.items.get() } else { Some(&own) };
        match item_type {
            // `jq -s` and the like put whole lists in a list.
            Some(_) if own.kind.ends_with("List") => {
                let inner = Piece { items: ItemType::default(), ..of.part(line, &[]) };
                read::parts_of(json, line, &mut |part| match part {
                    Part::Head(_) => Ok(()),
                    Part::Item { line, text } => self.item(&inner, line, &text, decode),
                    Part::Rest { line, text, items } => {
                        self.document(&inner, line, &text, items, decode)
                    }
                })
            }
            Some(item_type) => self.object(&of.file, line, item_type, json, decode),
            None => {
                self.untyped.push(of.part(line, json));
                Ok(())
            }
        }
    }

    fn document(
        &mut self,
        of: &Piece,
        line: u64,
        json: &[u8],
        items: Option<usize>,
        decode: Decode<T>,
    ) -> Result<(), Fault> {
        let (own, file) = (Type::of(json), &of.file);
        let is_list = own.kind.ends_with("List");
        let cut_short = |cause: &str| {
            let last_line =
                of.line + memchr::memchr_iter(b'\n', of.text.trim_ascii_end()).count() as u64;
            Err(Fault::new(format!("{cause}, so it is cut short"), SAVE_AGAIN).on_line(last_line))
        };
        if items.is_none() && !is_list && !own.kind.is_empty() {
            if of.role == (Role::YamlDocument { is_last: true }) && lacks_its_end(&own, json) {
                return cut_short("the last object is not whole");
            }
            return self.object(file, line, &own, json, decode);
        }
        let by_place = typed_by_place(file);
        let has_version = !own.api_version.is_empty();
        // A dump also holds other programs' data, such as metrics, of any size.
        if !file.is_named && !has_version && by_place.is_none() && wire::has_too_many_values(json) {
            return Ok(());
        }
        let rest: Value = wire::parse(json).map_err(|fault| fault.counted_from(line))?;
        let is_object =
            rest.get("metadata").is_some_and(|it| it.get("uid").or(rest.get("spec")).is_some());
        match items {
            None if is_list && rest.get("spec").is_some() => {
                self.object(file, line, &own, json, decode)
            }
            None if is_list && kinds::group(&own.api_version).contains('.') => Ok(()),
            // Discovery's lists, such as `APIResourceList`, have no items.
            None if is_list && own.kind.starts_with("API") => Ok(()),
            None if is_list => cut_short("the list has no `items`"),
            None if rest["architectures"].is_object() => {
                let plain = Type { api_version: "v1".into(), kind: PLAIN_METADATA.into() };
                self.object(file, line, &plain, json, decode)
            }
            None if let Some(known) =
                by_place.as_ref().filter(|_| rest["metadata"].is_object()) =>
            {
                self.object(file, line, known, json, decode)
            }
            // Other tools' files, such as OpenShift's install-config.yaml, have a version and a name.
            None if has_version && (file.is_named || is_object) => {
                cut_short("the object has no `kind`")
            }
            None => Ok(()),
            // kubectl prints `kind` after the items, and so a list that has one is whole.
            Some(_) if !is_list && has_version && matches!(of.role, Role::YamlDocument { .. }) => {
                cut_short("the list has no `kind: List` after its items")
            }
            Some(count) => {
                let item_type = own.of_items().or(by_place).unwrap_or_default();
                let list = List {
                    resource: kinds::find(&item_type.api_version, &item_type.kind),
                    kind: own.of_items().unwrap_or_default().kind,
                    is_empty: count == 0,
                    has_more: rest["metadata"]["continue"]
                        .as_str()
                        .is_some_and(|at| !at.is_empty()),
                };
                if list.is_empty || !item_type.kind.is_empty() {
                    self.files_with_objects.push(file.index);
                }
                self.lists.push(Found { file: file.index, line, value: list });
                let _ = of.items.set(item_type);
                Ok(())
            }
        }
    }

    fn object(
        &mut self,
        file: &File,
        line: u64,
        of_type: &Type,
        json: &[u8],
        decode: Decode<T>,
    ) -> Result<(), Fault> {
        let is_openshift_template =
            of_type.kind == "Template" && of_type.api_version.starts_with("template.openshift.io/");
        if is_openshift_template || is_placeholder(json, file.is_named) {
            self.notes.push((file.index, template_note(file)));
            return Ok(());
        }
        if self.files_with_objects.last() != Some(&file.index) {
            self.files_with_objects.push(file.index);
        }
        let raw = Raw { api_version: &of_type.api_version, kind: &of_type.kind, json };
        let value = decode(&raw).map_err(|fault| fault.counted_from(line))?;
        self.found.extend(value.map(|value| Found { file: file.index, line, value }));
        Ok(())
    }

    pub(super) fn late_item(&mut self, item: &Piece, decode: Decode<T>) -> Result<(), Fault> {
        if let Some(item_type) = item.items.get().filter(|known| !known.kind.is_empty()) {
            return self.object(&item.file, item.line, item_type, &item.text, decode);
        }
        let counted = |fault: Fault| fault.counted_from(item.line);
        if !item.file.is_named {
            return wire::validate(&item.text).map_err(counted);
        }
        let value: Value = wire::parse(&item.text).map_err(counted)?;
        if value.get("apiVersion").is_some() || value.get("metadata").is_some() {
            let fix =
                "save it with `kubectl get -o yaml`, and check that the command ran to its end";
            return Err(Fault::new("an item has no `kind`", fix).on_line(item.line));
        }
        Ok(())
    }
}

impl Piece {
    fn part(&self, line: u64, json: &[u8]) -> Self {
        let (file, items) = (self.file.clone(), self.items.clone());
        Self { file, line, text: json.into(), role: Role::JsonItem, items }
    }
}

/// Insights and older support bundles leave out what kind their objects are.
fn typed_by_place(file: &File) -> Option<Type> {
    let known = file.place.resource.filter(|_| file.place.format != Format::Plain)?;
    Some(Type { api_version: known.api_version.into(), kind: known.kind.into() })
}

/// A YAML document that is one scalar: prose, or the first letters of an object.
fn stray_text(piece: &Piece, json: &[u8]) -> Result<(), Fault> {
    if json.trim_ascii() == b"null" || !piece.file.is_named {
        return Ok(());
    }
    let fix =
        "give objects as `kubectl get -o yaml` prints them, and check that nothing is cut off";
    Err(Fault::new("this is text, not a Kubernetes object", fix).on_line(piece.line))
}

/// Whether the object looks truncated. YAML that is cut at the end of a line still parses, but a
/// Pod or Node from an API server always ends with its status.
fn lacks_its_end(of_type: &Type, json: &[u8]) -> bool {
    let Ok(Value::Object(fields)) = wire::parse(json) else { return false };
    let is_stored = fields.get("metadata").is_some_and(|metadata| metadata["uid"].is_string());
    let has = |field| fields.get(field).is_some_and(|value| !value.is_null());
    match (&*of_type.api_version, &*of_type.kind) {
        ("v1", "Pod" | "Node") if is_stored => !has("status"),
        (_, kind) => fields.len() <= 2 && !["Kustomization", "Component"].contains(&kind),
    }
}
