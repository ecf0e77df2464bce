//! Decoding a spec under the same bounds as the API server's, and the values that tools and tenants share.

use std::sync::LazyLock;
use std::time::Duration;

use jsonschema::Validator;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use toolberth_crds::{self as crds, Reason};
use toolberth_table::{Per, RateLimit, Risk};

use crate::report::Finding;
use crate::resource::decode_field;

/// The fields of a spec that hold arbitrary JSON, within which nulls have a meaning and are kept.
const FREE_FORM_FIELDS: &[&str] = &["inputSchema", "outputSchema", "serviceSchema", "value"];
const MAX_RATE_LIMIT_PERIOD: Duration = Duration::from_hours(31 * 24);

/// An `InvalidSpec` finding with this message.
pub fn invalid(message: impl AsRef<str>) -> Finding {
    Finding::new(Reason::InvalidSpec, format!("{}.", message.as_ref()))
}

/// Fails with an `InvalidSpec` finding that states `problem`, unless the condition holds.
pub fn require(holds: bool, problem: &str) -> Result<(), Finding> {
    if holds { Ok(()) } else { Err(invalid(problem)) }
}

/// Builds a validator from the JSON Schema that is generated for `T`, to apply the same bounds as the API server.
pub fn bounds_of<T: JsonSchema>() -> Validator {
    jsonschema::validator_for(schemars::schema_for!(T).as_value()).expect("a generated schema is valid")
}

/// Whether a name is a valid DNS label. It is for names that no schema checks: a resource's own, or a key of a map.
pub fn is_dns_label(name: &str) -> bool {
    static LABEL: LazyLock<Validator> = LazyLock::new(bounds_of::<crds::DnsLabel>);
    LABEL.is_valid(&name.into())
}

/// Deserializes a resource's spec, without its null fields, and validates it against the schema `bounds`.
pub fn decode<T: DeserializeOwned>(spec: &mut Value, bounds: &Validator) -> Result<T, Finding> {
    if spec.is_null() {
        return Err(invalid("spec is missing"));
    }
    prune_nulls(spec);
    let decoded = decode_field("spec", spec).map_err(|error| invalid(error.0))?;
    match bounds.iter_errors(spec).next() {
        None => Ok(decoded),
        Some(error) => Err(schema_violation(&error)),
    }
}

/// Words a schema validation error as a finding that names the field of the spec.
fn schema_violation(error: &jsonschema::ValidationError) -> Finding {
    // An optional field's schema is an `anyOf` of its type and null. The first branch's error says what is wrong.
    if let jsonschema::error::ValidationErrorKind::AnyOf { context } = error.kind()
        && let Some(cause) = context.iter().flatten().next()
    {
        return schema_violation(cause);
    }
    let path: String = (error.instance_path().as_str().split('/').skip(1))
        .map(|step| if step.parse::<usize>().is_ok() { format!("[{step}]") } else { format!(".{step}") })
        .collect();
    invalid(format!("spec{path}: {}", error.masked_with("the value")))
}

/// Removes null fields at every depth, except inside free-form JSON.
/// The API server too takes `scopes:` with nothing after it as absent.
pub fn prune_nulls(value: &mut Value) {
    match value {
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields
                .iter_mut()
                .filter(|(name, _)| !FREE_FORM_FIELDS.contains(&name.as_str()))
                .for_each(|(_, field)| prune_nulls(field));
        }
        Value::Array(items) => items.iter_mut().for_each(prune_nulls),
        _ => {}
    }
}

/// Parses a spec's duration, such as `30s`, which must be above zero and at most `max`.
pub fn duration(field: &str, text: &crds::Duration, max: Duration) -> Result<Duration, Finding> {
    let duration = humantime::parse_duration(text).ok().filter(|duration| !duration.is_zero() && *duration <= max);
    duration.ok_or_else(|| {
        // Long times are given in hours, as the manual has them. 744h would otherwise read "1month 13h 26m 24s".
        let hours = max.as_secs() / 3600;
        let max = if hours > 0 { format!("{hours}h") } else { humantime::format_duration(max).to_string() };
        invalid(format!("{field}: {text} must be above zero and at most {max}"))
    })
}

/// Parses a size such as `512Ki` or `1M` into a number of bytes.
pub fn bytes(size: &crds::Size) -> usize {
    let (number, unit) = size.split_at(size.find(char::is_alphabetic).unwrap_or(size.len()));
    let unit: usize = match unit {
        "Ki" => 1 << 10,
        "Mi" => 1 << 20,
        "k" => 1_000,
        "M" => 1_000_000,
        _ => 1,
    };
    number.parse().unwrap_or(usize::MAX).saturating_mul(unit)
}

/// Converts a resource's `Risk` to the routing table's.
pub fn risk(risk: crds::Risk) -> Risk {
    match risk {
        crds::Risk::Read => Risk::Read,
        crds::Risk::Write => Risk::Write,
        crds::Risk::Destructive => Risk::Destructive,
    }
}

/// Converts a spec's rate limits to the routing table's form, with periods parsed and defaults filled in.
pub fn rate_limits(limits: &[crds::RateLimit]) -> Result<Vec<RateLimit>, Finding> {
    let convert = |(index, limit): (usize, &crds::RateLimit)| {
        Ok(RateLimit {
            requests: limit.requests,
            period: duration(&format!("spec.rateLimits[{index}].period"), &limit.period, MAX_RATE_LIMIT_PERIOD)?,
            burst: limit.burst.unwrap_or(limit.requests),
            per: match limit.per.unwrap_or_default() {
                crds::Per::Caller => Per::Caller,
                crds::Per::Tenant => Per::Tenant,
                crds::Per::Tool => Per::Tool,
            },
        })
    };
    limits.iter().enumerate().map(convert).collect()
}

/// Collects values into a collection of `String`s.
pub fn strings<C: FromIterator<String>>(values: &[impl ToString]) -> C {
    values.iter().map(ToString::to_string).collect()
}
