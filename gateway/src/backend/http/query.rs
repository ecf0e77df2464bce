//! Arguments as a query string or a form, in OpenAPI's styles.

use percent_encoding::utf8_percent_encode;
use serde_json::Value;
use toolberth_table::json::one_or_many;
use toolberth_table::names::could_pass_for;
use toolberth_table::path::VALUE;
use toolberth_table::{Operation, Parameter, Style, Undeclared};

use super::values::{is_nested, scalar, undeclared};
use crate::backend::error::{MAX_TARGET_BYTES, RequestError};

/// The size limit of a URL-encoded form body, and of a multipart body's part headers. Names are repeated for each item,
/// so a form can be far longer than its arguments.
pub const MAX_FORM_BYTES: usize = 4 << 20;

/// Appends the query string that a call's arguments make to the path in `target`.
pub fn append(target: &mut String, operation: &Operation, arguments: &Value) -> Result<(), RequestError> {
    let reserved = &operation.reserved_names;
    Query { target, separator: "?", declared: &operation.query, reserved, limit: MAX_TARGET_BYTES }.write(
        operation,
        arguments,
        Undeclared::InQuery,
    )
}

/// Encodes a call's arguments as an `application/x-www-form-urlencoded` body.
pub fn form(fields: &[Parameter], operation: &Operation, arguments: &Value) -> Result<String, RequestError> {
    let mut form = String::new();
    let reserved = &operation.reserved_names;
    Query { target: &mut form, separator: "", declared: fields, reserved, limit: MAX_FORM_BYTES }.write(
        operation,
        arguments,
        Undeclared::InBody,
    )?;
    Ok(form)
}

/// Writes arguments as the `name=value` pairs of a query string or a URL-encoded form, up to a size limit.
struct Query<'a> {
    target: &'a mut String,
    separator: &'static str,
    limit: usize,
    declared: &'a [Parameter],
    reserved: &'a [String],
}

impl Query<'_> {
    /// Writes the declared parameters, and then any undeclared arguments that go to `destination`.
    fn write(mut self, operation: &Operation, arguments: &Value, destination: Undeclared) -> Result<(), RequestError> {
        for parameter in self.declared.iter().filter(|parameter| parameter.style != Some(Style::File)) {
            self.write_parameter(parameter, &arguments[&parameter.argument])?;
        }
        for (name, value) in undeclared(operation, arguments, destination) {
            self.check_unclaimed(name, None)?;
            self.write_parameter(
                &Parameter { argument: name.clone(), name: name.clone(), style: None, explode: true },
                value,
            )?;
        }
        Ok(())
    }

    /// Writes one argument as its parameter's OpenAPI `style` and `explode` say.
    fn write_parameter(&mut self, parameter: &Parameter, value: &Value) -> Result<(), RequestError> {
        let Parameter { argument, name, style, explode } = parameter;
        match value {
            Value::Null => Ok(()),
            _ if *style == Some(Style::Json) => self.repeated(argument, name, &value.to_string().into()),
            Value::Object(_) if *style == Some(Style::DeepObject) || (style.is_none() && *explode) => {
                self.deep(argument, name, value)
            }
            Value::Object(fields) if *explode => fields.iter().try_for_each(|(key, field)| {
                self.check_unclaimed(key, Some(parameter))?;
                if is_nested(field) { self.deep(argument, key, field) } else { self.repeated(argument, key, field) }
            }),
            Value::Object(fields) => {
                let present = fields.iter().filter(|(_, field)| !field.is_null());
                self.joined(
                    parameter,
                    &present.flat_map(|(key, field)| [key.as_str().into(), field.clone()]).collect::<Vec<_>>(),
                )
            }
            Value::Array(items) if !explode => self.joined(parameter, items),
            Value::Array(_) if *style == Some(Style::DeepObject) => self.deep(argument, name, value),
            _ => self.repeated(argument, name, value),
        }
    }

    /// Refuses a name that the model chose if it could pass for another declared parameter or a reserved name. Such a
    /// name must not stand in for one that was validated.
    fn check_unclaimed(&self, name: &str, within: Option<&Parameter>) -> Result<(), RequestError> {
        let others = self.declared.iter().filter(|other| Some(*other) != within).map(|other| other.name.as_str());
        if others.chain(self.reserved.iter().map(String::as_str)).any(|other| could_pass_for(name, other)) {
            Err(RequestError::Collision(name.to_owned()))
        } else {
            Ok(())
        }
    }

    /// Writes a scalar as `name=a`, or a list as `name=a&name=b`. Nulls are left out.
    fn repeated(&mut self, argument: &str, name: &str, value: &Value) -> Result<(), RequestError> {
        let items = one_or_many(value);
        for item in items.iter().filter(|item| !item.is_null()) {
            self.start_pair(name)?;
            self.target.extend(utf8_percent_encode(&scalar(argument, item)?, VALUE));
        }
        Ok(())
    }

    /// Writes a list as one parameter, `name=a,b`, or with spaces, pipes or tabs between the items.
    fn joined(
        &mut self,
        Parameter { argument, name, style, .. }: &Parameter,
        items: &[Value],
    ) -> Result<(), RequestError> {
        let (delimiter, encoded) = match style {
            Some(Style::SpaceDelimited) => (' ', "%20"),
            Some(Style::PipeDelimited) => ('|', "%7C"),
            Some(Style::TabDelimited) => ('\t', "%09"),
            _ => (',', ","),
        };
        for (index, item) in items.iter().filter(|item| !item.is_null()).enumerate() {
            let text = scalar(argument, item)?;
            // Only a comma has an escaped form that differs from the delimiter's own.
            if delimiter != ',' && text.contains(delimiter) {
                return Err(RequestError::Delimiter(argument.clone(), delimiter));
            }
            if index == 0 {
                self.start_pair(name)?;
            } else {
                self.target.push_str(encoded);
            }
            self.target.extend(utf8_percent_encode(&text, VALUE));
        }
        Ok(())
    }

    /// Writes a nested value in OpenAPI's `deepObject` style: `name[key]=a&name[list][]=b&name[rows][0][key]=c`. Lists
    /// get brackets, since servers keep one value of a name that is merely repeated.
    fn deep(&mut self, argument: &str, name: &str, value: &Value) -> Result<(), RequestError> {
        if name.len() > MAX_TARGET_BYTES {
            return Err(RequestError::TooLong);
        }
        match value {
            Value::Object(fields) => fields.iter().try_for_each(|(key, field)| {
                if key.contains(['[', ']']) {
                    return Err(RequestError::Bracket(argument.to_owned()));
                }
                self.deep(argument, &format!("{name}[{key}]"), field)
            }),
            Value::Array(items) if is_nested(value) => items
                .iter()
                .enumerate()
                .try_for_each(|(index, item)| self.deep(argument, &format!("{name}[{index}]"), item)),
            Value::Array(_) if !name.ends_with("[]") => self.repeated(argument, &format!("{name}[]"), value),
            _ => self.repeated(argument, name, value),
        }
    }

    /// Writes the separator and `name=` that begin a pair. Fails if the text is already past its size limit.
    fn start_pair(&mut self, name: &str) -> Result<(), RequestError> {
        if self.target.len() > self.limit {
            return Err(RequestError::TooLong);
        }
        self.target.push_str(std::mem::replace(&mut self.separator, "&"));
        self.target.extend(utf8_percent_encode(name, VALUE));
        self.target.push('=');
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use toolberth_table::path::PathTemplate;
    use toolberth_table::{Body, Method};

    use super::*;

    fn query(arguments: &Value) -> Result<String, String> {
        let parameters = [
            ("csv", "csv", None, false),
            ("spaces", "spaces", Some(Style::SpaceDelimited), false),
            ("pipes", "pipes", Some(Style::PipeDelimited), false),
            ("deep", "filter", Some(Style::DeepObject), true),
            ("flat", "flat", Some(Style::Form), true),
            ("renamed", "tag[]", None, true),
            ("other", "other", None, true),
            ("q", "q", None, true),
        ];
        let parameters = parameters.map(|(argument, name, style, explode)| Parameter {
            argument: argument.into(),
            name: name.into(),
            style,
            explode,
        });
        let operation = Operation {
            method: Method::Get,
            path: PathTemplate::parse("/").unwrap(),
            path_styles: Vec::new(),
            query: parameters.into(),
            headers: Vec::new(),
            body: Body::None,
            content_type: None,
            accept: None,
            polls: false,
            undeclared: None,
            reserved_names: Vec::new(),
        };
        let mut target = String::new();
        append(&mut target, &operation, arguments).map_err(|error| error.to_string())?;
        Ok(target)
    }

    #[test]
    fn values_follow_their_style() {
        for (arguments, expected) in [
            (json!({"q": "a&b=c d+é"}), "?q=a%26b%3Dc%20d%2B%C3%A9"),
            (json!({"q": ["a", "b"]}), "?q=a&q=b"),
            (json!({"q": {"k": 1}}), "?q%5Bk%5D=1"),
            (json!({"csv": ["a,b", "c"]}), "?csv=a%2Cb,c"),
            (json!({"csv": {"k": 1}}), "?csv=k,1"),
            (json!({"spaces": [1, 2]}), "?spaces=1%202"),
            (json!({"pipes": [1, 2]}), "?pipes=1%7C2"),
            (json!({"deep": {"state": "open", "age": {"gt": 2}}}), "?filter%5Bage%5D%5Bgt%5D=2&filter%5Bstate%5D=open"),
            (json!({"flat": {"page": 2}}), "?page=2"),
            (json!({"deep": {"s": ["a", "b"]}}), "?filter%5Bs%5D%5B%5D=a&filter%5Bs%5D%5B%5D=b"),
            (json!({"deep": ["c"]}), "?filter%5B%5D=c"),
            (json!({"q": {"k": [1]}}), "?q%5Bk%5D%5B%5D=1"),
            (json!({"renamed": ["x"]}), "?tag%5B%5D=x"),
            (json!({"q": null, "csv": []}), ""),
            (json!({"other": false, "q": 0}), "?other=false&q=0"),
        ] {
            assert_eq!(query(&arguments).as_deref(), Ok(expected));
        }
    }

    #[test]
    fn a_value_that_its_style_cannot_carry_is_refused() {
        for (arguments, words) in [
            (json!({"flat": {"Q": "unchecked"}}), "take the place of another argument"),
            (json!({"deep": {"a][b": 1}}), "square bracket"),
            (json!({"pipes": ["a|b"]}), "no item may contain"),
            (json!({"q": [[1]]}), "flat list"),
        ] {
            let refusal = query(&arguments).unwrap_err();
            assert!(refusal.contains(words), "{arguments}: {refusal}");
        }
    }
}
