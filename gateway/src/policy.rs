//! What a call may ask for: its `arguments` must fit the schema, after any `coercion`; the tool's `fixed` ones are added;
//! `rules` decide on the whole; and `consent` says whether a person must agree. `blocks` come before all of that, and a
//! `guard` after it. A rule on `trial` decides nothing.

mod arguments;
mod blocks;
mod coercion;
mod consent;
mod error;
mod fixed;
mod guard;
mod rules;
mod spelling;
mod trial;

use serde_json::{Map, Value};
use toolberth_table::Tool;
use toolberth_table::expression::CALLER;
use toolberth_table::schema::InputSchema;

pub use blocks::{Activity, Blocked, Blocks};
pub use coercion::Coercion;
pub use consent::{ConsentRules, Demand};
pub use error::{ArgumentError, Misfit};
pub use guard::{Guard, GuardStop, Verdict};
pub use rules::{Denied, Known, Rules};
pub use trial::Trial;

use crate::backend::NullUse;
use crate::identity::auth::Caller;
use fixed::fix_arguments;

/// The compiled JSON Schemas against which one tool's arguments are validated.
pub struct Schemas {
    pub input: InputSchema,
    /// The schema for the values that fixed arguments take from the caller's claims.
    pub fixed: Option<InputSchema>,
    /// The schema that the service accepts now, while an `AgentToolSet` holds a breaking change.
    pub service: Option<InputSchema>,
}

/// The schemas, fixed arguments and CEL rules that one tool applies to a call's arguments.
pub struct ArgumentPolicy<'a> {
    pub tool: &'a Tool,
    pub schemas: &'a Schemas,
    pub rules: &'a Rules,
    /// Whether any rule will read the arguments: one of `rules` or the tenant's, or one that may demand consent.
    pub is_ruled: bool,
}

impl ArgumentPolicy<'_> {
    /// Whether validating these arguments would hold up the other calls on a serving thread.
    pub fn is_heavy(&self, given: &Value) -> bool {
        arguments::is_heavy(&self.schemas.input, self.is_ruled, given)
    }

    /// Validates and coerces a call's arguments, adds the fixed ones, and returns them as they will be sent. `null_use`
    /// says how the backend treats a null, by the argument's name.
    pub fn validate(
        &self,
        caller: &Caller,
        given: Value,
        mut coercion: Coercion,
        null_use: impl Fn(&str) -> NullUse,
    ) -> Result<(Value, Coercion), ArgumentError> {
        let mut valid = arguments::check(&self.schemas.input, given, &mut coercion).map_err(ArgumentError::Invalid)?;
        if let Some(schema) = &self.schemas.service {
            valid = arguments::check(schema, valid, &mut coercion).map_err(ArgumentError::Outdated)?;
            if self.is_ruled && !self.schemas.input.validator.is_valid(&valid) {
                let words = "it takes other types than the tool's rules are written for";
                return Err(ArgumentError::Outdated(Misfit::new(None, "type", words)));
            }
        }
        if let Some(names) = coercion.nulls_of(|argument| null_use(argument).may_clear) {
            return Err(ArgumentError::CannotClear(names));
        }
        fix_arguments(self.tool, self.schemas.fixed.as_ref(), caller, &mut valid)?;
        if self.is_ruled {
            drop_unsent_nulls(&mut valid, null_use);
        }
        Ok((valid, coercion))
    }

    /// Runs the checks that need no arguments: that the caller has the claims for the fixed arguments, and passes the
    /// rules that do not read the arguments.
    pub fn check_caller(&self, caller: &Caller) -> Result<(), ArgumentError> {
        fix_arguments(self.tool, self.schemas.fixed.as_ref(), caller, &mut Map::new().into())?;
        Ok(self.rules.check(|needs| needs < Known::Arguments, &[(CALLER, caller.variable())])?)
    }
}

/// Drops the null arguments that will not be sent, so that CEL rules see the same arguments as the service.
pub fn drop_unsent_nulls(valid: &mut Value, null_use: impl Fn(&str) -> NullUse) {
    if let Some(fields) = valid.as_object_mut() {
        fields.retain(|name, value| !value.is_null() || null_use(name).is_sent);
    }
}

impl Schemas {
    /// The arguments that an MCP server expects in headers too. The client knows nothing of the fixed ones among them.
    pub fn mirrored_for_server(&self) -> Vec<toolberth_table::schema::MirroredArgument> {
        let given = self.service.as_ref().unwrap_or(&self.input);
        self.fixed.iter().chain([given]).flat_map(|schema| schema.mirrored.iter().cloned()).collect()
    }
}
