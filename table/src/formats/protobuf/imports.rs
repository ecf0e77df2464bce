//! Works out which files of a descriptor set need which, from the types that they use.
//!
//! What a file says that it imports can be wrong: some servers list no imports, or serve a file under another name.

use std::collections::{BTreeSet, HashMap};

use prost::Message;
use prost_reflect::DescriptorPool;
use prost_reflect::prost_types::{DescriptorProto, FileDescriptorProto};

pub struct Imports {
    pub files: Vec<FileDescriptorProto>,
    by_name: HashMap<String, usize>,
    /// For each file, the places of the others whose types it uses.
    used: Vec<BTreeSet<usize>>,
    /// For each file, the names of the well-known files whose types it uses.
    well_known: Vec<BTreeSet<String>>,
    /// The types that are used and that no file defines, each under the full names that it may have.
    pub missing: BTreeSet<String>,
    /// The places of the files that use those.
    incomplete: BTreeSet<usize>,
}

impl Imports {
    pub fn of(encoded: &[Vec<u8>]) -> Self {
        let files: Vec<_> =
            encoded.iter().map(|file| FileDescriptorProto::decode(&**file).unwrap_or_default()).collect();
        let mut homes = HashMap::new();
        for (place, file) in files.iter().enumerate() {
            let enums = file.enum_type.iter().map(|choices| joined(file.package(), choices.name()));
            let within = messages(file).into_iter().flat_map(|(name, message)| {
                let enums: Vec<_> = message.enum_type.iter().map(|choices| joined(&name, choices.name())).collect();
                enums.into_iter().chain([name])
            });
            enums.chain(within).for_each(|name| _ = homes.entry(name).or_insert(place));
        }
        let known = DescriptorPool::global();
        let (mut used, mut well_known) = (vec![BTreeSet::new(); files.len()], vec![BTreeSet::new(); files.len()]);
        let (mut missing, mut incomplete) = (BTreeSet::new(), BTreeSet::new());
        for (place, file) in files.iter().enumerate() {
            for (scope, name) in references(file) {
                let candidates = full_names(&scope, name);
                let standard = candidates.last().and_then(|name| {
                    let message = known.get_message_by_name(name).map(|message| message.parent_file());
                    message.or_else(|| Some(known.get_enum_by_name(name)?.parent_file()))
                });
                match (candidates.iter().find_map(|name| homes.get(name)), standard) {
                    (Some(home), _) => used[place].extend(Some(*home).filter(|home| *home != place)),
                    (None, Some(standard)) => _ = well_known[place].insert(standard.name().to_owned()),
                    (None, None) => {
                        missing.extend(full_names(file.package(), name));
                        incomplete.insert(place);
                    }
                }
            }
        }
        let by_name = files.iter().map(|file| file.name().to_owned()).zip(0..).collect();
        Self { files, by_name, used, well_known, missing, incomplete }
    }

    /// The names of the files that this one needs and does not import.
    pub fn lacking(&self, place: usize) -> Vec<String> {
        let needed = self.used[place].iter().map(|other| self.files[*other].name().to_owned());
        let imported: BTreeSet<&String> = self.files[place].dependency.iter().collect();
        needed.chain(self.well_known[place].iter().cloned()).filter(|name| !imported.contains(name)).collect()
    }

    pub fn has_all_types(&self, place: usize) -> bool {
        self.closure(&[place]).is_disjoint(&self.incomplete)
    }

    /// The places of these files and of all that they import or need, at any remove.
    pub fn closure(&self, places: &[usize]) -> BTreeSet<usize> {
        let (mut found, mut pending) = (BTreeSet::new(), places.to_vec());
        while let Some(place) = pending.pop() {
            if found.insert(place) {
                let imported = self.files[place].dependency.iter().filter_map(|name| self.by_name.get(name));
                pending.extend(imported.chain(&self.used[place]));
            }
        }
        found
    }
}

/// A file's messages at any depth, with their full names.
fn messages(file: &FileDescriptorProto) -> Vec<(String, &DescriptorProto)> {
    let mut all: Vec<_> =
        file.message_type.iter().map(|message| (joined(file.package(), message.name()), message)).collect();
    let mut next = 0;
    while let Some((scope, message)) = all.get(next).cloned() {
        all.extend(message.nested_type.iter().map(|nested| (joined(&scope, nested.name()), nested)));
        next += 1;
    }
    all
}

/// The names of the types that a file uses, each with the scope in which it stands.
fn references(file: &FileDescriptorProto) -> Vec<(String, &str)> {
    let methods = file.service.iter().flat_map(|service| &service.method);
    let outer = methods.flat_map(|method| [method.input_type(), method.output_type()]);
    let extensions = file.extension.iter().flat_map(|field| [field.type_name(), field.extendee()]);
    let inner = messages(file).into_iter().flat_map(|(scope, message)| {
        message.field.iter().chain(&message.extension).map(move |field| (scope.clone(), field.type_name()))
    });
    let all = outer.chain(extensions).map(|name| (file.package().to_owned(), name)).chain(inner);
    all.filter(|(_, name)| !name.is_empty()).collect()
}

/// What a type's name may stand for in a scope, in the order in which protobuf tries that.
fn full_names(scope: &str, name: &str) -> Vec<String> {
    if let Some(full) = name.strip_prefix('.') {
        return vec![full.to_owned()];
    }
    let scopes = std::iter::successors(Some(scope), |scope| Some(scope.rsplit_once('.')?.0));
    scopes.map(|scope| joined(scope, name)).chain([name.to_owned()]).collect()
}

fn joined(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}
