//! Views: parts of a tenant's tools, each with an endpoint of its own.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{DnsLabel, Risk, Size, Tag, ToolPattern};

/// A tool is in the view if it matches every field that is given, and within a list, any one entry.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct View {
    /// Tools with one of these tags. Each tool's author chooses its tags.
    #[schemars(length(min = 1, max = 64))]
    pub tags: Option<Vec<Tag>>,
    /// Tools from one of these namespaces.
    #[schemars(length(min = 1, max = 64))]
    pub namespaces: Option<Vec<DnsLabel>>,
    /// Tools by name, with all of their major versions. A * may end a name.
    #[schemars(length(min = 1, max = 256))]
    pub tools: Option<Vec<ToolPattern>>,
    /// Tools of at most this risk: Read, Write or Destructive.
    pub max_risk: Option<Risk>,
    /// Lists find_tools, and tools that call what it finds, in place of the view's own. For more tools than a client takes.
    pub search: Option<bool>,
    /// A longer answer is cut at whole items, and says what was left out. From 1Ki to 16Mi. Default: 32Ki with search,
    /// and otherwise no budget.
    pub answer_budget: Option<Size>,
}
