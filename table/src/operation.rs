use serde::{Deserialize, Serialize};

use crate::path::PathTemplate;

/// How arguments become an HTTP request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Operation {
    pub method: Method,
    /// Its variables are argument names.
    pub path: PathTemplate,
    pub query: Vec<QueryParameter>,
    pub body: Body,
    /// Where arguments go that the schema admits without declaring them.
    pub undeclared: Option<Undeclared>,
    /// A query name that the model may not use. Some services let it override the header that names the caller.
    pub reserved_name: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Method {
    Get,
    Post,
    Put,
    Patch,
    Delete,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct QueryParameter {
    pub argument: String,
    pub name: String,
    /// Without one, objects are deep objects and the rest are forms.
    pub style: Option<Style>,
    pub explode: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Style {
    Form,
    SpaceDelimited,
    PipeDelimited,
    DeepObject,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Body {
    None,
    Fields(Vec<BodyField>),
    Whole { argument: String },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct BodyField {
    pub argument: String,
    pub name: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Undeclared {
    InQuery,
    InBody,
}

impl Operation {
    /// Whether the argument has a place of its own in the request.
    pub fn places(&self, argument: &str) -> bool {
        self.path.variables().any(|variable| variable == argument)
            || self.query.iter().any(|parameter| parameter.argument == argument)
            || match &self.body {
                Body::None => false,
                Body::Fields(fields) => fields.iter().any(|field| field.argument == argument),
                Body::Whole { argument: whole } => whole == argument,
            }
    }
}
