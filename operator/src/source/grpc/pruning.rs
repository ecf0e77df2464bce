//! Cuts a service's descriptors down to the types that one method needs, without comments and options.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use prost::Message;
use prost_reflect::prost_types::{
    DescriptorProto, FileDescriptorProto, FileDescriptorSet, MethodDescriptorProto, ServiceDescriptorProto,
};
use prost_reflect::{DescriptorPool, DynamicMessage, FileDescriptor, Kind, MessageDescriptor, MethodDescriptor};
use toolberth_crds::MAX_DESCRIPTOR_CHARACTERS;

use super::options::message_option;

/// The most bytes of a tool's descriptors, which it has in base64.
const MAX_BYTES: usize = MAX_DESCRIPTOR_CHARACTERS / 4 * 3;
/// The most bytes that a tool's descriptors may grow by to include the types that a `google.protobuf.Any` might hold.
const MAX_BYTES_FOR_ANY: usize = 32 << 10;

/// Gives each method of one descriptor set its own descriptors.
#[derive(Default)]
pub struct Pruner {
    /// By name, the packages that have been asked for. Every method of one asks for the same.
    packages: HashMap<String, Package>,
}

/// All messages of a package, with what they need.
struct Package {
    pool: DescriptorPool,
    /// Left empty if they fit in no tool.
    types: NeededTypes,
    encoded_bytes: usize,
}

impl Pruner {
    /// Encodes a `FileDescriptorSet` with only the types that a gRPC method needs.
    /// An `Any` can hold any type. So a method that uses one also gets the results of its long-running operations, and then all
    /// messages of its package, as far as each fits.
    pub fn descriptors_for(&mut self, method: &MethodDescriptor) -> Vec<u8> {
        let pool = method.parent_pool();
        let mut needs = NeededTypes::default();
        needs.add_transitively(&method.parent_file(), [method.input(), method.output()].map(Kind::Message));
        let mut encoded = needs.encode(pool, Some(method));
        if !needs.has_any {
            return encoded;
        }
        let with_results = needs.with(&NeededTypes::of(operation_results(method)));
        let longer = with_results.encode(pool, Some(method));
        if longer.len() <= MAX_BYTES {
            (needs, encoded) = (with_results, longer);
        }

        let room = MAX_BYTES.min(encoded.len() + MAX_BYTES_FOR_ANY);
        let package = self.package_of(&method.parent_file());
        let longer = (package.encoded_bytes <= room).then(|| needs.with(&package.types).encode(pool, Some(method)));
        longer.filter(|longer| longer.len() <= room).unwrap_or(encoded)
    }

    fn package_of(&mut self, file: &FileDescriptor) -> &Package {
        let (pool, name) = (file.parent_pool(), file.package_name());
        if self.packages.get(name).is_none_or(|known| known.pool != *pool) {
            let files = pool.files().filter(|file| file.package_name() == name);
            let types = NeededTypes::of(files.flat_map(|file| file.messages().collect::<Vec<_>>()));
            let encoded_bytes = types.encode(pool, None).len();
            let types = if encoded_bytes <= MAX_BYTES { types } else { NeededTypes::default() };
            self.packages.insert(name.to_owned(), Package { pool: pool.clone(), types, encoded_bytes });
        }
        &self.packages[name]
    }
}

/// The types that `google.longrunning.operation_info` names: the method's own, or for a method that looks operations up,
/// those of all methods.
fn operation_results(method: &MethodDescriptor) -> Vec<MessageDescriptor> {
    let pool = method.parent_pool();
    let starters = if method.parent_file().package_name() == "google.longrunning" {
        pool.services().flat_map(|service| service.methods().collect::<Vec<_>>()).collect()
    } else {
        vec![method.clone()]
    };
    let mut results = Vec::new();
    for starter in starters {
        let options = starter.options();
        let fields =
            message_option(&options, "google.longrunning.operation_info").into_iter().flat_map(DynamicMessage::fields);
        results.extend(fields.filter_map(|(_, name)| {
            let name = name.as_str()?.trim_start_matches('.');
            let in_package = format!("{}.{name}", starter.parent_file().package_name());
            pool.get_message_by_name(&in_package).or_else(|| pool.get_message_by_name(name))
        }));
    }
    results
}

/// The protobuf types and files that one gRPC method depends on.
#[derive(Clone, Default)]
struct NeededTypes {
    /// By name.
    files: BTreeMap<String, NeededOfFile>,
    has_any: bool,
}

/// The top-level types that are needed of one file, by their places in it. Each is kept with all that is declared within it.
#[derive(Clone, Default)]
struct NeededOfFile {
    messages: BTreeSet<usize>,
    enums: BTreeSet<usize>,
    /// The files that those need.
    imports: BTreeSet<String>,
}

impl NeededTypes {
    fn of(messages: impl IntoIterator<Item = MessageDescriptor>) -> Self {
        let mut needs = Self::default();
        for message in messages {
            needs.add_transitively(&message.parent_file(), [Kind::Message(message)]);
        }
        needs
    }

    fn with(&self, more: &Self) -> Self {
        let mut both = self.clone();
        for (name, NeededOfFile { messages, enums, imports }) in &more.files {
            let own = both.files.entry(name.clone()).or_default();
            own.messages.extend(messages);
            own.enums.extend(enums);
            own.imports.extend(imports.iter().cloned());
        }
        both
    }

    /// Adds the message and enum types that the file `user` refers to, and every type that those refer to in turn.
    fn add_transitively(&mut self, user: &FileDescriptor, kinds: impl IntoIterator<Item = Kind>) {
        let mut pending: Vec<_> = kinds.into_iter().map(|kind| (user.clone(), kind)).collect();
        while let Some((user, kind)) = pending.pop() {
            // The second step of a type's path is the place of the top-level type that is or holds it.
            let (file, place, holder) = match kind {
                Kind::Message(message) => (message.parent_file(), message.path()[1], Some(message)),
                Kind::Enum(choices) => (choices.parent_file(), choices.path()[1], choices.parent_message()),
                _ => continue,
            };
            let place = usize::try_from(place).expect("a place is not negative");
            let of_user = self.files.entry(user.name().to_owned()).or_default();
            of_user.imports.extend((file != user).then(|| file.name().to_owned()));
            let needed = self.files.entry(file.name().to_owned()).or_default();
            let Some(outermost) = std::iter::successors(holder, MessageDescriptor::parent_message).last() else {
                needed.enums.insert(place);
                continue;
            };
            self.has_any |= outermost.full_name() == "google.protobuf.Any";
            let mut declared = Vec::from_iter(needed.messages.insert(place).then_some(outermost));
            while let Some(message) = declared.pop() {
                pending.extend(message.fields().map(|field| (file.clone(), field.kind())));
                declared.extend(message.child_messages());
            }
        }
    }

    /// Encodes the needed files, pruned, as a `FileDescriptorSet`.
    /// The well-known types are left out, since every reader has them.
    fn encode(&self, pool: &DescriptorPool, method: Option<&MethodDescriptor>) -> Vec<u8> {
        let own = self.files.iter().filter(|(name, _)| DescriptorPool::global().get_file_by_name(name).is_none());
        let file = own.filter_map(|(name, needed)| Some(needed.pruned(&pool.get_file_by_name(name)?, method)));
        FileDescriptorSet { file: file.collect() }.encode_to_vec()
    }
}

impl NeededOfFile {
    /// A copy of a file's descriptor with only the needed types and imports, and with `method` if the file declares it.
    fn pruned(&self, file: &FileDescriptor, method: Option<&MethodDescriptor>) -> FileDescriptorProto {
        let whole = file.file_descriptor_proto();
        let service = method.filter(|method| *file == method.parent_file()).map(|method| ServiceDescriptorProto {
            name: Some(method.parent_service().name().to_owned()),
            method: vec![MethodDescriptorProto { options: None, ..method.method_descriptor_proto().clone() }],
            options: None,
        });
        FileDescriptorProto {
            name: whole.name.clone(),
            package: whole.package.clone(),
            syntax: whole.syntax.clone(),
            dependency: self.imports.iter().cloned().collect(),
            message_type: self
                .messages
                .iter()
                .map(|place| without_extensions(whole.message_type[*place].clone()))
                .collect(),
            enum_type: self.enums.iter().map(|place| whole.enum_type[*place].clone()).collect(),
            service: service.into_iter().collect(),
            ..FileDescriptorProto::default()
        }
    }
}

fn without_extensions(message: DescriptorProto) -> DescriptorProto {
    let nested_type = message.nested_type.into_iter().map(without_extensions).collect();
    DescriptorProto { extension: Vec::new(), nested_type, ..message }
}
