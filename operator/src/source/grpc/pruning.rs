//! Cuts a service's descriptors down to the types that one method needs, without comments and options.

use std::collections::{BTreeMap, BTreeSet};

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

/// Encodes a `FileDescriptorSet` with only the types that a gRPC method needs.
/// An `Any` can hold any type. So a method that uses one also gets the results of its long-running operations, and then all
/// messages of its package, as far as each fits.
pub fn descriptors_for(method: &MethodDescriptor) -> Vec<u8> {
    let pool = method.parent_pool();
    let home = method.parent_file();
    let mut needs = NeededTypes::default();
    needs.add_transitively(&home, [method.input(), method.output()].map(Kind::Message));
    let mut encoded = needs.encode(method);
    if !needs.types.contains("google.protobuf.Any") {
        return encoded;
    }
    let neighbours = pool.all_messages().filter(|message| message.package_name() == home.package_name()).collect();
    for (messages, room) in [(operation_results(method), MAX_BYTES), (neighbours, MAX_BYTES_FOR_ANY)] {
        let mut wider = needs.clone();
        for message in messages {
            wider.add_transitively(&message.parent_file(), [Kind::Message(message)]);
        }
        let longer = wider.encode(method);
        if longer.len() <= MAX_BYTES.min(encoded.len() + room) {
            (needs, encoded) = (wider, longer);
        }
    }
    encoded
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
    /// The full names of the needed top-level types. Each is kept with all that is declared within it.
    types: BTreeSet<String>,
    /// Each file that is needed, and those that it must import.
    imports: BTreeMap<String, BTreeSet<String>>,
}

impl NeededTypes {
    /// Adds the message and enum types that the file `user` refers to, and every type that those refer to in turn.
    fn add_transitively(&mut self, user: &FileDescriptor, kinds: impl IntoIterator<Item = Kind>) {
        let mut pending: Vec<_> = kinds.into_iter().map(|kind| (user.clone(), kind)).collect();
        while let Some((user, kind)) = pending.pop() {
            let (file, name, holder) = match kind {
                Kind::Message(message) => (message.parent_file(), message.full_name().to_owned(), Some(message)),
                Kind::Enum(choices) => {
                    (choices.parent_file(), choices.full_name().to_owned(), choices.parent_message())
                }
                _ => continue,
            };
            self.imports
                .entry(user.name().to_owned())
                .or_default()
                .extend((file != user).then(|| file.name().to_owned()));
            self.imports.entry(file.name().to_owned()).or_default();
            let outermost = std::iter::successors(holder, MessageDescriptor::parent_message).last();
            if self.types.insert(outermost.as_ref().map_or(name, |message| message.full_name().to_owned())) {
                let mut declared: Vec<_> = outermost.into_iter().collect();
                while let Some(message) = declared.pop() {
                    pending.extend(message.fields().map(|field| (file.clone(), field.kind())));
                    declared.extend(message.child_messages());
                }
            }
        }
    }

    /// Encodes the needed files, pruned, as a `FileDescriptorSet`.
    /// The well-known types are left out, since every reader has them.
    fn encode(&self, method: &MethodDescriptor) -> Vec<u8> {
        let own = self.imports.iter().filter(|(name, _)| DescriptorPool::global().get_file_by_name(name).is_none());
        let file = own.filter_map(|(name, imports)| {
            Some(self.pruned(&method.parent_pool().get_file_by_name(name)?, imports, method))
        });
        FileDescriptorSet { file: file.collect() }.encode_to_vec()
    }

    /// A copy of a file's descriptor with only the needed types and imports, and with `method` if the file declares it.
    fn pruned(
        &self,
        file: &FileDescriptor,
        imports: &BTreeSet<String>,
        method: &MethodDescriptor,
    ) -> FileDescriptorProto {
        let whole = file.file_descriptor_proto();
        let service = ServiceDescriptorProto {
            name: Some(method.parent_service().name().to_owned()),
            method: vec![MethodDescriptorProto { options: None, ..method.method_descriptor_proto().clone() }],
            options: None,
        };
        let messages = file.messages().filter(|message| self.types.contains(message.full_name()));
        let enums = file.enums().filter(|choices| self.types.contains(choices.full_name()));
        FileDescriptorProto {
            name: whole.name.clone(),
            package: whole.package.clone(),
            syntax: whole.syntax.clone(),
            dependency: imports.iter().cloned().collect(),
            message_type: messages.map(|message| without_extensions(message.descriptor_proto().clone())).collect(),
            enum_type: enums.map(|choices| choices.enum_descriptor_proto().clone()).collect(),
            service: (*file == method.parent_file()).then_some(service).into_iter().collect(),
            ..FileDescriptorProto::default()
        }
    }
}

fn without_extensions(message: DescriptorProto) -> DescriptorProto {
    let nested_type = message.nested_type.into_iter().map(without_extensions).collect();
    DescriptorProto { extension: Vec::new(), nested_type, ..message }
}
