//! Gives every argument of a tool its place in the HTTP request.

use std::collections::BTreeSet;

use toolberth_crds::{self as crds, HttpOperation, Location, Parameter, Reason};
use toolberth_table::path::PathTemplate;
use toolberth_table::{Body, BodyField, Method, Operation, QueryParameter, Style, Undeclared};

use crate::report::Finding;

pub struct Arguments<'a> {
    pub known: BTreeSet<&'a str>,
    pub always_present: BTreeSet<&'a str>,
    pub admits_others: bool,
}

pub fn compile(
    http: &HttpOperation,
    arguments: &Arguments,
    reserved_name: Option<String>,
) -> Result<Operation, Finding> {
    place_arguments(http, arguments, reserved_name)
        .map_err(|problem| Finding::new(Reason::InvalidRequest, format!("spec.backend.http.{problem}.")))
}

fn place_arguments(
    http: &HttpOperation,
    arguments: &Arguments,
    reserved_name: Option<String>,
) -> Result<Operation, String> {
    if let Some(Parameter { argument, .. }) = http.parameters.iter().find(|p| !arguments.known.contains(&*p.argument)) {
        return Err(format!("parameters: there is no argument {argument}; add it to inputSchema.properties"));
    }
    let path = path(http, arguments)?;

    let (default_location, undeclared) = match http.method {
        crds::Method::Get | crds::Method::Delete => (Location::Query, Undeclared::InQuery),
        _ => (Location::Body, Undeclared::InBody),
    };
    let listed: BTreeSet<&str> = http.parameters.iter().map(|p| &*p.argument).chain(path.variables()).collect();
    let by_default = arguments.known.difference(&listed).map(|argument| Parameter {
        argument: crds::ShortText((*argument).to_owned()),
        location: default_location,
        name: None,
        style: None,
        explode: None,
    });
    let parameters: Vec<Parameter> = http.parameters.iter().cloned().chain(by_default).collect();
    check_names(&parameters)?;
    let is_reserved = |parameter: &&Parameter| {
        reserved_name.as_ref().is_some_and(|name| name.eq_ignore_ascii_case(wire_name(parameter)))
    };
    if let Some(Parameter { argument, .. }) =
        parameters.iter().filter(|p| p.location == Location::Query).find(is_reserved)
    {
        return Err(format!(
            "parameters: in the query, {argument} could override the callerHeader of the same name; remove it"
        ));
    }

    let undeclared = arguments.admits_others.then_some(undeclared);
    let body = body(&parameters, undeclared)?;
    if http.method == crds::Method::Get && body != Body::None {
        return Err("parameters: a GET has no body; send the argument in the Query, or use POST with risk: Read".into());
    }
    let query =
        parameters.iter().filter(|p| p.location == Location::Query).map(query_parameter).collect::<Result<_, _>>()?;
    let method = match http.method {
        crds::Method::Get => Method::Get,
        crds::Method::Post => Method::Post,
        crds::Method::Put => Method::Put,
        crds::Method::Patch => Method::Patch,
        crds::Method::Delete => Method::Delete,
    };
    Ok(Operation { method, path, query, body, undeclared, reserved_name })
}

fn wire_name(parameter: &Parameter) -> &str {
    parameter.name.as_ref().unwrap_or(&parameter.argument)
}

fn path(http: &HttpOperation, arguments: &Arguments) -> Result<PathTemplate, String> {
    let mut path = PathTemplate::parse(&http.path).map_err(|error| format!("path: {error}"))?;
    let in_path = || http.parameters.iter().filter(|parameter| parameter.location == Location::Path);
    if let Some(name) = in_path().map(wire_name).find(|name| !path.variables().any(|variable| variable == *name)) {
        return Err(format!("parameters: the path has no {{{name}}}; add it, or send the argument elsewhere"));
    }
    path.rename_variables(|variable| {
        in_path().find(|parameter| wire_name(parameter) == variable).map_or(variable, |p| &p.argument).to_owned()
    });
    for argument in path.variables() {
        if !arguments.known.contains(argument) {
            return Err(format!(
                "path: no argument fills {{{argument}}}; add {argument} to inputSchema.properties and inputSchema.required"
            ));
        }
        if !arguments.always_present.contains(argument) {
            return Err(format!("path: the path needs {argument}; add it to inputSchema.required"));
        }
    }
    Ok(path)
}

fn check_names(parameters: &[Parameter]) -> Result<(), String> {
    let mut taken = BTreeSet::new();
    for parameter in parameters {
        let (name, location) = (wire_name(parameter), parameter.location);
        if location != Location::Query && (parameter.style.is_some() || parameter.explode.is_some()) {
            return Err("parameters: style and explode apply only to Query parameters".into());
        }
        if !taken.insert((location as u8, name)) {
            return Err(format!("parameters: two arguments are sent as {name} in the {location:?}; rename one"));
        }
    }
    Ok(())
}

fn body(parameters: &[Parameter], undeclared: Option<Undeclared>) -> Result<Body, String> {
    let located = |location: Location| parameters.iter().filter(move |parameter| parameter.location == location);
    let fields: Vec<BodyField> = located(Location::Body)
        .map(|parameter| BodyField { argument: parameter.argument.0.clone(), name: wire_name(parameter).to_owned() })
        .collect();
    let has_fields = !fields.is_empty() || undeclared == Some(Undeclared::InBody);
    match located(Location::WholeBody).collect::<Vec<_>>().as_slice() {
        [] if has_fields => Ok(Body::Fields(fields)),
        [] => Ok(Body::None),
        [Parameter { name: Some(_), .. }] => Err("parameters: a WholeBody has no name on the wire; remove name".into()),
        [whole] if !has_fields => Ok(Body::Whole { argument: whole.argument.0.clone() }),
        _ => {
            Err("parameters: a WholeBody leaves no room for other arguments in the body; send them in the Query".into())
        }
    }
}

fn query_parameter(parameter: &Parameter) -> Result<QueryParameter, String> {
    let style = parameter.style.map(|style| match style {
        crds::Style::Form => Style::Form,
        crds::Style::SpaceDelimited => Style::SpaceDelimited,
        crds::Style::PipeDelimited => Style::PipeDelimited,
        crds::Style::DeepObject => Style::DeepObject,
    });
    let explode = parameter.explode.unwrap_or(!matches!(style, Some(Style::SpaceDelimited | Style::PipeDelimited)));
    if style == Some(Style::DeepObject) && !explode {
        return Err("parameters: a DeepObject is always exploded; remove explode".into());
    }
    Ok(QueryParameter { argument: parameter.argument.0.clone(), name: wire_name(parameter).to_owned(), style, explode })
}
