//! The block, rule or guard that has decided something, as audit records and metrics name it.

use std::sync::Arc;

use toolberth_audit::Outcome;
use toolberth_table::Consent;

#[derive(Clone, Debug)]
pub struct Control {
    pub kind: ControlKind,
    /// Its own name, or for a rule without one its place, such as `rules[2]`.
    pub name: Arc<str>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum ControlKind {
    Block,
    TenantRule,
    ToolRule,
    Guard,
}

impl ControlKind {
    /// The field of an audit record that names such a control.
    pub fn field(self) -> &'static str {
        match self {
            Self::Block => "block",
            Self::TenantRule | Self::ToolRule => "rule",
            Self::Guard => "guard",
        }
    }

    /// The value of the metrics' label `kind`.
    pub fn label(self) -> &'static str {
        match self {
            Self::TenantRule => "tenant_rule",
            Self::ToolRule => "tool_rule",
            Self::Block | Self::Guard => self.field(),
        }
    }
}

/// What a rule or guard with `mode: Audit` would have done to a call.
pub struct TrialFinding {
    pub control: Control,
    /// The consent that it would have demanded. Without one, it would have refused.
    pub require: Option<Consent>,
    /// Why it could not decide, if that is the cause.
    pub fault: Option<String>,
    /// What else there is to say, after a space.
    pub remark: String,
}

impl TrialFinding {
    pub const WOULD_REFUSE: &str = Outcome::WouldRefuse.name();
    pub const WOULD_REQUIRE: &str = Outcome::WouldRequire.name();

    /// The field of an audit record that names the rule or guard.
    pub fn field(&self) -> &'static str {
        if self.require.is_some() { Self::WOULD_REQUIRE } else { Self::WOULD_REFUSE }
    }
}

impl std::fmt::Display for TrialFinding {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let effect = self.require.map_or("refuse".to_owned(), |consent| format!("require {consent:?}"));
        let cause = self.fault.as_ref().map(|fault| format!(", since {fault}")).unwrap_or_default();
        write!(formatter, "{} would {effect}{cause}.{}", self.control.name, self.remark)
    }
}
