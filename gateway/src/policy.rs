//! What a call may ask for: its `arguments` must fit the schema, the tool's `fixed` ones are added, and `rules` decide on
//! the whole.

mod arguments;
mod error;
mod fixed;
mod rules;

use serde_json::{Map, Value};
use toolberth_table::Tool;
use toolberth_table::expression::{ARGUMENTS, CALLER};
use toolberth_table::schema::InputSchema;

pub use error::ArgumentError;
pub use rules::{Denied, Rules};

use crate::auth::Caller;
use fixed::fix_arguments;

/// A tool's compiled schemas.
pub struct Schemas {
    pub input: InputSchema,
    /// For the values that fixed arguments take from claims.
    pub fixed: Option<InputSchema>,
    /// What the service accepts now, while a set holds a breaking change.
    pub service: Option<InputSchema>,
}

/// All that one tool demands of arguments.
pub struct ArgumentPolicy<'a> {
    pub tool: &'a Tool,
    pub schemas: &'a Schemas,
    pub rules: &'a Rules,
}

impl ArgumentPolicy<'_> {
    /// Whether validating these arguments would hold up the other calls on a serving thread.
    pub fn is_heavy(&self, given: &Value) -> bool {
        arguments::is_heavy(&self.schemas.input, !self.rules.is_empty(), given)
    }

    /// The arguments as they will be sent, if the schemas admit them. Rules must see what the service
    /// will, so a null is dropped unless `sends_null` says that it reaches the service.
    pub fn validate(
        &self,
        caller: &Caller,
        given: Value,
        sends_null: impl Fn(&str) -> bool,
    ) -> Result<Value, ArgumentError> {
        let mut valid = arguments::check(&self.schemas.input, given).map_err(ArgumentError::Invalid)?;
        if let Some(schema) = &self.schemas.service {
            valid = arguments::check(schema, valid).map_err(ArgumentError::Outdated)?;
        }
        fix_arguments(self.tool, self.schemas.fixed.as_ref(), caller, &mut valid)?;
        if let Some(fields) = valid.as_object_mut().filter(|_| !self.rules.is_empty()) {
            fields.retain(|name, value| !value.is_null() || sends_null(name));
        }
        Ok(valid)
    }

    pub fn check_rules(&self, caller: &Caller, valid: &Value) -> Result<(), ArgumentError> {
        Ok(self.rules.check(&[(CALLER, caller.variable()), (ARGUMENTS, &valid.into())])?)
    }

    /// The part of validating, and of the rules, that depends on the caller alone.
    pub fn check_caller(&self, caller: &Caller) -> Result<(), ArgumentError> {
        fix_arguments(self.tool, self.schemas.fixed.as_ref(), caller, &mut Map::new().into())?;
        Ok(self.rules.check_without(&ARGUMENTS, &[(CALLER, caller.variable())])?)
    }
}
