//! Finds where a tool's Service can be reached, and refuses Services that lead elsewhere.

use std::net::{IpAddr, SocketAddr};

use k8s_openapi::api::core::v1::{ServicePort, ServiceSpec};
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use toolberth_crds::{Port, Reason, ServiceReference};

use super::inputs::Inputs;
use super::installation::{Installation, StandIn};
use crate::report::Finding;
use crate::resource::{Key, Kind};

/// The address at which a backend is called, and the `Host` header to send it by default.
pub struct ResolvedAddress {
    pub address: String,
    pub host_header: String,
}

impl ResolvedAddress {
    /// The `Host` header for the backend: the one that the tool has `chosen`, or else the default. With `needs_port`, a
    /// chosen `localhost` gets the backend's port.
    pub fn host(&self, chosen: Option<&str>, needs_port: bool) -> String {
        match (chosen, self.address.rsplit_once(':')) {
            (Some("localhost"), Some((_, port))) if needs_port => format!("localhost:{port}"),
            _ => chosen.unwrap_or(&self.host_header).to_owned(),
        }
    }
}

/// Finds the address and `Host` header at which a Service's port is called. A stand-in takes precedence over the
/// Service.
pub fn resolve(
    inputs: &Inputs,
    namespace: &str,
    reference: &ServiceReference,
    default_port: i32,
) -> Result<ResolvedAddress, Finding> {
    let installation = &inputs.installation;
    let name = &reference.name;
    let is_absent = !inputs.services.contains_key(&Key::new(Kind::Service, namespace, name));
    let stand_ins = installation
        .stand_ins
        .iter()
        .filter(|stand_in| *stand_in.name == **name || (is_absent && stand_in.name == StandIn::ANY_ABSENT));
    if let Some(stand_in) = stand_ins
        .filter(|stand_in| stand_in.namespace.as_deref().is_none_or(|only| only == namespace))
        .max_by_key(|stand_in| stand_in.namespace.is_some())
    {
        return Ok(ResolvedAddress { address: stand_in.address.clone(), host_header: stand_in.address.clone() });
    }

    let Some(service) = inputs.services.get(&Key::new(Kind::Service, namespace, name)) else {
        let message =
            format!("There is no Service {name} in namespace {namespace}; create it, or correct service.name.");
        return Err(Finding::new(Reason::ServiceNotFound, message));
    };
    if let Some((problem, setting)) = refusal(installation, namespace, service) {
        let message = format!(
            "Service {name} {problem}. Use a Service that selects this namespace's own pods, or ask the platform team \
             to set backends.{setting}."
        );
        return Err(Finding::new(Reason::ServiceNotAllowed, message));
    }

    let dns_name = format!("{name}.{namespace}.svc");
    let no_port = |problem: String| Finding::new(Reason::PortNotFound, format!("Service {name} {problem}."));
    let declared = find_port(service, reference.port.as_ref());
    let port = match (declared, &reference.port, &service.external_name) {
        (Some(declared), ..) => declared.port,
        (None, Some(Port::Number(number)), Some(_)) => i32::from(*number),
        (None, wanted, _) => {
            let ports: Vec<String> = tcp_ports(service).map(describe).collect();
            let ports = if ports.is_empty() { "none".to_owned() } else { ports.join(", ") };
            let lack = wanted.as_ref().map_or("single TCP port".to_owned(), |wanted| format!("TCP port {wanted}"));
            return Err(no_port(format!("has no {lack}; set service.port to one of its own: {ports}")));
        }
    };
    let cluster_ip = service.cluster_ip.as_deref().and_then(|ip| ip.parse::<IpAddr>().ok());
    let address = match (&service.external_name, cluster_ip.zip(u16::try_from(port).ok())) {
        (Some(host), _) if service.type_.as_deref() == Some("ExternalName") => format!("{host}:{port}"),
        (_, Some(address)) => SocketAddr::from(address).to_string(),
        // Use the target port of a headless Service: its name resolves to pods, where nothing translates the port.
        _ if service.cluster_ip.as_deref() == Some("None") => match declared.and_then(|port| port.target_port.as_ref())
        {
            Some(IntOrString::Int(target)) => format!("{dns_name}:{target}"),
            Some(IntOrString::String(_)) => {
                return Err(no_port("is headless, so its targetPort must be a number".into()));
            }
            None => format!("{dns_name}:{port}"),
        },
        _ => format!("{dns_name}:{port}"),
    };
    Ok(ResolvedAddress {
        address,
        host_header: if port == default_port { dns_name } else { format!("{dns_name}:{port}") },
    })
}

/// Why tools may not call a Service, and the setting that would allow it. An `ExternalName`, a Service with no selector
/// and one that leads back to the gateway each need a setting.
fn refusal(
    installation: &Installation,
    namespace: &str,
    service: &ServiceSpec,
) -> Option<(&'static str, &'static str)> {
    let allowed = installation.allowed_backends;
    if service.type_.as_deref() == Some("ExternalName") {
        return (!allowed.external_name)
            .then_some(("is an ExternalName, which can point anywhere", "allowExternalName"));
    }
    let Some(selector) = service.selector.as_ref().filter(|selector| !selector.is_empty()) else {
        return (!allowed.selectorless).then_some(("has no selector, so it can point anywhere", "allowSelectorless"));
    };
    let gateway_labels = &installation.gateway_labels;
    let is_gateway = namespace == installation.namespace
        && selector.iter().all(|(key, value)| gateway_labels.get(key) == Some(value));
    (is_gateway && !allowed.gateway).then_some(("leads back to the gateway", "allowGateway"))
}

fn tcp_ports(service: &ServiceSpec) -> impl Iterator<Item = &ServicePort> {
    service.ports.iter().flatten().filter(|port| port.protocol.as_deref().is_none_or(|protocol| protocol == "TCP"))
}

fn find_port<'a>(service: &'a ServiceSpec, wanted: Option<&Port>) -> Option<&'a ServicePort> {
    tcp_ports(service).find(|port| match wanted {
        Some(Port::Number(number)) => port.port == i32::from(*number),
        Some(Port::Name(name)) => port.name.as_ref() == Some(name),
        None => tcp_ports(service).count() == 1,
    })
}

/// Formats a Service's port for a message, as `80` or `80 (http)`.
fn describe(port: &ServicePort) -> String {
    port.name.as_ref().map_or_else(|| port.port.to_string(), |name| format!("{} ({name})", port.port))
}
