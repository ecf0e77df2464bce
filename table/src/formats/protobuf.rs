//! Reads protobuf descriptors. The operator derives tools from them, and the gateway converts messages by them.

mod editions;
mod imports;
mod vetting;

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_STANDARD, Engine};
use prost::Message;
use prost_reflect::prost_types::field_descriptor_proto::Type;
use prost_reflect::prost_types::{DescriptorProto, FieldDescriptorProto, FileDescriptorProto};
use prost_reflect::{DescriptorPool, MessageDescriptor, MethodDescriptor, ServiceDescriptor};

use imports::Imports;

/// The name of the tool's only argument, when a gRPC method's request [is no object](is_single_value) in JSON.
pub const VALUE_ARGUMENT: &str = "value";

/// The name of a placeholder message type that stands in for any type that a descriptor pool lacks. Every pool has it,
/// with the one string field `name`.
pub const UNKNOWN_TYPE: &str = "toolberth.UnknownType";

/// The most bytes of descriptors in the pools that each serve one file. A pool takes about 90 times that.
const MAX_BYTES_OF_SEPARATE_POOLS: usize = 1 << 20;

/// A `FileDescriptorSet` whose files stay encoded, so that their custom options are not lost.
#[derive(Message)]
pub struct EncodedFiles {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub files: Vec<Vec<u8>>,
}

/// The few fields of a `FileDescriptorProto` that say how it fits among others.
#[derive(Message)]
pub struct FileHead {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(string, repeated, tag = "3")]
    pub imports: Vec<String>,
    #[prost(string, tag = "12")]
    syntax: String,
}

/// Builds a descriptor pool from an encoded `FileDescriptorSet`. The set may leave out the well-known types, and
/// imports that only hold options.
pub fn pool(set: &[u8]) -> Result<DescriptorPool, String> {
    pool_of(&vetted_files(set)?)
}

/// The methods of a descriptor set, in pools that have their types.
pub struct Services {
    pub methods: Vec<MethodDescriptor>,
    /// For each method whose types do not fit together: its service's full name, its own name, and the cause.
    pub unusable: Vec<(String, String, String)>,
}

/// Reads the services of an encoded `FileDescriptorSet`, so that a faulty file costs only those that need it. It fails if
/// none is left. After `time` it tries no more.
pub fn services(set: &[u8], time: Duration) -> Result<Services, String> {
    let files = vetted_files(set)?;
    let methods_of = |services: &mut dyn Iterator<Item = ServiceDescriptor>| -> Vec<MethodDescriptor> {
        services.flat_map(|service| service.methods().collect::<Vec<_>>()).collect()
    };
    let fault = match pool_of(&files) {
        Ok(pool) => return Ok(Services { methods: methods_of(&mut pool.services()), unusable: Vec::new() }),
        Err(fault) => fault,
    };
    let (imports, started) = (Imports::of(&files), Instant::now());
    let mut found = Services { methods: Vec::new(), unusable: Vec::new() };
    let with_services = (0..files.len()).filter(|place| !imports.files[*place].service.is_empty());
    let (whole, lacking): (Vec<_>, Vec<_>) = with_services.partition(|place| imports.has_all_types(*place));
    // The files that have all of their types share one pool, unless they clash there.
    let mut groups: Vec<Vec<usize>> = lacking.into_iter().map(|place| vec![place]).chain([whole]).collect();
    let mut room = MAX_BYTES_OF_SEPARATE_POOLS;
    while let Some(group) = groups.pop() {
        let needed: Vec<_> = imports.closure(&group).into_iter().map(|place| files[place].clone()).collect();
        let is_alone = group.len() == 1;
        room = room.saturating_sub(if is_alone { needed.iter().map(Vec::len).sum() } else { 0 });
        let own: Vec<&FileDescriptorProto> = group.iter().map(|place| &imports.files[*place]).collect();
        match if room > 0 && started.elapsed() < time { pool_of(&needed) } else { Err(fault.clone()) } {
            Ok(pool) => {
                let own_files = own.iter().filter_map(|file| pool.get_file_by_name(file.name()));
                found.methods.extend(methods_of(&mut own_files.flat_map(|file| file.services().collect::<Vec<_>>())));
            }
            Err(_) if !is_alone => groups.extend(group.iter().map(|place| vec![*place])),
            Err(fault) => {
                for service in &own[0].service {
                    let name = format!("{}.{}", own[0].package(), service.name()).trim_start_matches('.').to_owned();
                    found.unusable.extend(
                        service.method.iter().map(|method| (name.clone(), method.name().to_owned(), fault.clone())),
                    );
                }
            }
        }
    }
    if found.methods.is_empty() { Err(fault) } else { Ok(found) }
}

/// The full names of the types that these encoded files use and do not define.
pub fn missing_types(files: &[Vec<u8>]) -> BTreeSet<String> {
    if vetting::vet(files).is_ok() { Imports::of(files).missing } else { BTreeSet::new() }
}

fn vetted_files(set: &[u8]) -> Result<Vec<Vec<u8>>, String> {
    let no_set = |_| "it is no descriptor set; make one with protoc --descriptor_set_out --include_imports".to_owned();
    let mut files = EncodedFiles::decode(set).map_err(no_set)?.files;
    for file in &mut files {
        // Read an editions file as proto2 by appending a `syntax` field: in protobuf, a field's last value counts.
        if FileHead::decode(&**file).map_err(no_set)?.syntax == "editions" {
            file.extend(FileHead { syntax: "proto2".into(), ..FileHead::default() }.encode_to_vec());
        }
    }
    vetting::vet(&files).map_err(|problem| format!("its descriptors cannot be used: {problem}"))?;
    Ok(files)
}

/// Builds a pool of files as they are, or else with the imports that their types need.
fn pool_of(files: &[Vec<u8>]) -> Result<DescriptorPool, String> {
    pool_as_declared(files.to_vec()).or_else(|_| {
        let imports = Imports::of(files);
        let repaired = files.iter().enumerate().map(|(place, file)| {
            [&file[..], &FileHead { imports: imports.lacking(place), ..FileHead::default() }.encode_to_vec()].concat()
        });
        pool_as_declared(repaired.collect())
    })
}

fn pool_as_declared(mut files: Vec<Vec<u8>>) -> Result<DescriptorPool, String> {
    let mut present = BTreeSet::new();
    let mut wanted = Vec::new();
    for head in files.iter().filter_map(|file| FileHead::decode(&**file).ok()) {
        present.insert(head.name);
        wanted.extend(head.imports);
    }
    let advice = if wanted.iter().all(|name| present.contains(name)) {
        ""
    } else {
        "; make the set with protoc --include_imports"
    };
    while let Some(name) = wanted.pop() {
        if present.insert(name.clone()) {
            let known =
                DescriptorPool::global().get_file_by_name(&name).map(|file| file.file_descriptor_proto().clone());
            let file = known.unwrap_or(FileDescriptorProto { name: Some(name), ..Default::default() });
            wanted.extend(file.dependency.iter().cloned());
            files.push(file.encode_to_vec());
        }
    }
    files.push(file_of_unknown_type().encode_to_vec());
    // Vetting refuses the descriptors that are known to make the library panic, and `catch_unwind` covers the rest.
    let built = std::panic::catch_unwind(|| DescriptorPool::decode(&*EncodedFiles { files }.encode_to_vec()));
    built
        .map_err(|_| "its descriptors are malformed")?
        .map_err(|error| format!("its descriptors do not fit together: {:.300}{advice}", error.to_string()))
}

/// Builds the file descriptor that defines the placeholder message [`UNKNOWN_TYPE`].
fn file_of_unknown_type() -> FileDescriptorProto {
    let (package, name) = UNKNOWN_TYPE.split_once('.').unwrap_or_default();
    let field = FieldDescriptorProto {
        name: Some("name".into()),
        number: Some(1),
        r#type: Some(Type::String.into()),
        ..Default::default()
    };
    FileDescriptorProto {
        name: Some("toolberth/unknown.proto".into()),
        package: Some(package.into()),
        message_type: vec![DescriptorProto { name: Some(name.into()), field: vec![field], ..Default::default() }],
        ..Default::default()
    }
}

/// Builds a descriptor pool from a `FileDescriptorSet` in base64, as [`pool`] does from bytes.
pub fn pool_in_base64(set: &str) -> Result<DescriptorPool, String> {
    pool(&BASE64_STANDARD.decode(set.split_ascii_whitespace().collect::<String>()).map_err(|_| "it is not base64")?)
}

/// Finds the gRPC method `package.Service/Method` in a pool, and refuses one that cannot be a tool, such as one that
/// takes a stream.
pub fn method(pool: &DescriptorPool, name: &str) -> Result<MethodDescriptor, String> {
    let (service, own) = name.split_once('/').unwrap_or_default();
    let found =
        pool.get_service_by_name(service).and_then(|service| service.methods().find(|method| method.name() == own));
    let method = found.ok_or_else(|| format!("there is no method {name}"))?;
    check_callable(&method).map(|()| method)
}

/// Refuses a gRPC method that cannot be a tool.
pub fn check_callable(method: &MethodDescriptor) -> Result<(), String> {
    if method.is_client_streaming() {
        return Err("it takes a stream of requests, and a call has one".into());
    }
    editions::delimited_field(method).map_or(Ok(()), |field| {
        Err(format!("its field {} has the message encoding DELIMITED, which is not supported", field.full_name()))
    })
}

/// Whether JSON has a form of its own for this type, such as a string for a `Timestamp`, in place of an object of its fields.
pub fn is_single_value(message: &MessageDescriptor) -> bool {
    let Some(name) = message.full_name().strip_prefix("google.protobuf.") else { return false };
    ["Any", "Timestamp", "Duration", "FieldMask", "Struct"].contains(&name)
        || (name.ends_with("Value") && name != "EnumValue")
}
