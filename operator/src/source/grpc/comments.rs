//! The comments of `.proto` files, which descriptors hold only if protoc was given `--include_source_info`.

use std::collections::{HashMap, HashSet};

use prost_reflect::{FileDescriptor, MethodDescriptor};

const MAX_COMMENT_CHARACTERS: usize = 2000;
/// How the lines start that are meant for a linter or a code generator.
const DIRECTIVES: [&str; 8] =
    ["buf:lint:", "protolint:", "api-linter:", "@exclude", "@gotags:", "@inject_tag:", "nolint", "+kubebuilder:"];

/// The comments of `.proto` files, keyed by a file's name and the path of a definition within it.
pub struct Comments(HashMap<(String, Vec<i32>), String>);

impl Comments {
    /// Collects the leading and trailing comments of every definition in the files of these methods' pools.
    pub fn of(methods: &[MethodDescriptor]) -> Self {
        let (mut comments, mut seen) = (HashMap::new(), HashSet::new());
        let pools =
            methods.chunk_by(|one, next| one.parent_pool() == next.parent_pool()).map(|same| same[0].parent_pool());
        for file in
            pools.flat_map(prost_reflect::DescriptorPool::files).filter(|file| seen.insert(file.name().to_owned()))
        {
            for place in file.file_descriptor_proto().source_code_info.iter().flat_map(|info| &info.location) {
                let text = for_people(
                    &place
                        .leading_comments()
                        .lines()
                        .chain(place.trailing_comments().lines())
                        .map(str::trim)
                        .collect::<Vec<_>>()
                        .join("\n"),
                );
                if !text.trim().is_empty() {
                    comments.insert(
                        (file.name().to_owned(), place.path.clone()),
                        format!("{:.MAX_COMMENT_CHARACTERS$}", text.trim()),
                    );
                }
            }
        }
        Self(comments)
    }

    /// The comment on the definition at this descriptor path in `file`.
    pub fn at(&self, file: &FileDescriptor, path: &[i32]) -> Option<&str> {
        self.0.get(&(file.name().to_owned(), path.to_vec())).map(String::as_str)
    }
}

/// A comment without its directives, and without what stands in `(-- --)`, which Google's style keeps for internal notes.
fn for_people(comment: &str) -> String {
    let mut parts = comment.split("(--");
    let first = parts.next().unwrap_or_default();
    let public: String =
        std::iter::once(first).chain(parts.map(|part| part.split_once("--)").map_or(part, |(_, rest)| rest))).collect();
    let is_directive = |line: &&str| DIRECTIVES.iter().any(|start| line.trim_start().starts_with(start));
    public.lines().filter(|line| !is_directive(line)).collect::<Vec<_>>().join("\n")
}
