//! Asks a gRPC server for its descriptors, by server reflection in v1 or v1alpha, whose messages are alike.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use http::{HeaderMap, StatusCode, Uri};
use prost::Message;
use tonic_reflection::pb::v1::server_reflection_request::MessageRequest;
use tonic_reflection::pb::v1::server_reflection_response::MessageResponse;
use tonic_reflection::pb::v1::{ServerReflectionRequest, ServerReflectionResponse};
use toolberth_table::protobuf::{EncodedFiles, FileHead, missing_types};

use crate::grpc::{self, Body, Channel, Code, Deframer, End, Part, Status};

const REFLECTION_API_VERSIONS: [&str; 2] = ["v1", "v1alpha"];
const MAX_DESCRIPTOR_BYTES: usize = 16 << 20;
const MAX_REFLECTION_REQUESTS: usize = 2000;
/// How often types that no file defines are asked for, since each file that comes may use more, and how many each time.
const MAX_ROUNDS: usize = 8;
const MAX_TYPES_ASKED_AT_ONCE: usize = 100;
/// The `grpc-timeout` of each reflection request. The caller bounds the time of all requests together.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);

/// A gRPC server reflection client, which collects the descriptors of a server's services.
pub struct Reflection<'a> {
    channel: &'a Channel,
    /// The scheme and authority to send.
    origin: &'a str,
    credential: &'a HeaderMap,
    /// The first is the one to try.
    versions: &'static [&'static str],
    files: BTreeMap<String, Vec<u8>>,
    imports: BTreeSet<String>,
    questions: usize,
}

impl<'a> Reflection<'a> {
    pub fn new(channel: &'a Channel, origin: &'a str, credential: &'a HeaderMap) -> Self {
        Self {
            channel,
            origin,
            credential,
            versions: &REFLECTION_API_VERSIONS,
            files: BTreeMap::new(),
            imports: BTreeSet::new(),
            questions: 0,
        }
    }

    /// Fetches an encoded `FileDescriptorSet` with this service, or with all that the server lists, and their imports.
    pub async fn descriptors(mut self, service: Option<&str>) -> Result<Vec<u8>, String> {
        let services = match service {
            Some(service) => vec![service.to_owned()],
            None => self.services().await?,
        };
        for service in services {
            self.fetch(MessageRequest::FileContainingSymbol(service)).await?;
        }
        let mut asked = BTreeSet::new();
        for _ in 0..MAX_ROUNDS {
            // Servers often lack an import that holds only options, and the pool does without it.
            while let Some(name) = self.imports.pop_first() {
                if !self.files.contains_key(&name) {
                    self.fetch(MessageRequest::FileByFilename(name)).await?;
                }
            }
            // A server may know a file under another name than its importers do, and still finds it by a type in it.
            let files: Vec<_> = self.files.values().cloned().collect();
            let known = files.len();
            for name in missing_types(&files)
                .into_iter()
                .filter(|name| asked.insert(name.clone()))
                .take(MAX_TYPES_ASKED_AT_ONCE)
            {
                self.fetch(MessageRequest::FileContainingSymbol(name)).await?;
            }
            if self.files.len() == known {
                break;
            }
        }
        Ok(EncodedFiles { files: self.files.into_values().collect() }.encode_to_vec())
    }

    /// Lists the names of the server's services, except reflection itself.
    async fn services(&mut self) -> Result<Vec<String>, String> {
        let Some(MessageResponse::ListServicesResponse(list)) =
            self.ask(MessageRequest::ListServices(String::new())).await?
        else {
            return Err("it does not list its services".into());
        };
        Ok(list
            .service
            .into_iter()
            .map(|service| service.name)
            .filter(|name| !name.starts_with("grpc.reflection."))
            .collect())
    }

    /// Requests file descriptors, keeps them, and queues their imports to be fetched.
    async fn fetch(&mut self, question: MessageRequest) -> Result<(), String> {
        let Some(MessageResponse::FileDescriptorResponse(answer)) = self.ask(question).await? else { return Ok(()) };
        for file in answer.file_descriptor_proto {
            let head = FileHead::decode(&*file).map_err(|_| "it gave a file that is no descriptor")?;
            if self.files.insert(head.name, file).is_none() {
                self.imports.extend(head.imports);
            }
        }
        if self.files.values().map(Vec::len).sum::<usize>() > MAX_DESCRIPTOR_BYTES {
            Err("its descriptors are too large".into())
        } else {
            Ok(())
        }
    }

    /// Sends one reflection request and returns its response, falling back to v1alpha if v1 is unimplemented.
    async fn ask(&mut self, question: MessageRequest) -> Result<Option<MessageResponse>, String> {
        let message = grpc::framed(&ServerReflectionRequest { host: String::new(), message_request: Some(question) });
        self.questions += 1;
        if self.questions > MAX_REFLECTION_REQUESTS {
            return Err("its descriptors are too many".into());
        }
        while let Some((version, older)) = self.versions.split_first() {
            let path = format!("{}/grpc.reflection.{version}.ServerReflection/ServerReflectionInfo", self.origin);
            let uri: Uri = path.parse().map_err(|_| "its host makes no URL")?;
            let request = || {
                let mut request = grpc::request(&uri, REQUEST_TIMEOUT);
                request.headers_mut().extend(self.credential.clone());
                request
            };
            let response = self.channel.send_noting(request, &message, &mut false).await;
            let response =
                response.map_err(|error| format!("it cannot be reached, or does not speak HTTP/2: {error}"))?;
            let mut body = Body::of(response);
            let mut deframer = Deframer::new(body.compression, MAX_DESCRIPTOR_BYTES);
            let end = loop {
                match body.next().await.map_err(|error| error.to_string())? {
                    Part::Bytes(_) if deframer.held_bytes() > MAX_DESCRIPTOR_BYTES => {
                        return Err("its descriptors are too large".into());
                    }
                    Part::Bytes(bytes) => deframer.feed(&bytes),
                    Part::End(end) => break end,
                }
            };
            match end {
                End::Status(Status { code: Code::Ok, .. }) => {
                    let first = deframer.next_message().transpose().map_err(|error| error.to_string())?;
                    let answer = first.and_then(|first| ServerReflectionResponse::decode(&*first).ok());
                    return Ok(answer.and_then(|answer| answer.message_response));
                }
                End::Status(Status { code: Code::Unimplemented, .. }) => self.versions = older,
                End::NotGrpc(StatusCode::NOT_FOUND) if !older.is_empty() => self.versions = older,
                // Some servers end the stream over a file or type that they lack, where others answer with an error.
                End::Status(Status { code: Code::NotFound, .. }) => return Ok(None),
                End::Status(Status { code, .. }) => return Err(format!("its reflection answered {code:?}")),
                End::NotGrpc(status) => return Err(format!("it answered HTTP {status}, and no gRPC")),
            }
        }
        Err("it has no server reflection; turn that on, or give its descriptors".into())
    }
}
