//! The direction of imports in every crate, as `docs/architecture.md` gives it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use syn::visit::{self, Visit};
use syn::{ItemMod, ItemUse, UseTree};

use crate::harness::*;

/// Each crate's modules from the top down. A module may import only from those after it.
const LAYERS: [(&str, &str); 7] = [
    (
        "gateway",
        "fuzzing server front call catalog policy writes limits backend credential identity store telemetry runtime",
    ),
    (
        "operator",
        "cluster local compile sets providers files source offer compatibility loosening spec report yaml resource json",
    ),
    ("outbound", "oauth mcp grpc net"),
    ("table", "stream entries formats secret"),
    (
        "audit",
        "writer search export verify prune intake appender append history entry backlog index intents database chain outcome \
         conditions connection hosts",
    ),
    (
        "crds",
        "definitions block set template tool tenant status view destination authentication sign_in guard safety policy rate_limit \
         backend delegation scalars",
    ),
    (
        "cli",
        "access approvals audit block check check_stores connect demo explain gateway import login operator serve sessions test tools mcp_request bridge \
         production dry_run options stores token saved_login tenant_url process columns",
    ),
];

/// A module that has a file of its own, as its path from the crate's root.
type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

/// Every path that a file names outside its tests, in a `use` or in place.
#[derive(Default)]
struct Paths(Vec<Vec<String>>);

impl Paths {
    fn add(&mut self, mut path: Vec<String>, tree: &UseTree) {
        match tree {
            UseTree::Path(next) => {
                path.push(next.ident.to_string());
                self.add(path, &next.tree);
            }
            UseTree::Name(syn::UseName { ident }) | UseTree::Rename(syn::UseRename { ident, .. }) => {
                path.push(ident.to_string());
                self.0.push(path);
            }
            UseTree::Glob(_) => self.0.push(path),
            UseTree::Group(group) => group.items.iter().for_each(|item| self.add(path.clone(), item)),
        }
    }
}

impl Visit<'_> for Paths {
    fn visit_item_use(&mut self, item: &ItemUse) {
        self.add(Vec::new(), &item.tree);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        if path.segments.len() > 1 {
            self.0.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        }
        visit::visit_path(self, path);
    }

    fn visit_item_mod(&mut self, item: &ItemMod) {
        if item.ident != "tests" {
            visit::visit_item_mod(self, item);
        }
    }
}

fn sources(folder: &Path, parent: &Module) -> BTreeMap<Module, String> {
    let mut found = BTreeMap::new();
    for path in std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
        let name = path.file_stem().unwrap().to_str().unwrap().to_owned();
        let module =
            if name == "lib" || name == "main" { Vec::new() } else { [parent.clone(), vec![name.clone()]].concat() };
        if path.is_dir() {
            found.extend(sources(&path, &module));
        } else if path.extension().is_some_and(|extension| extension == "rs") && name != "tests" {
            found.insert(module, std::fs::read_to_string(path).unwrap());
        }
    }
    found
}

fn sources_of(package: &str) -> BTreeMap<Module, String> {
    sources(&in_repository(package).join("src"), &Vec::new())
}

/// The module that defines an item which the crate's root passes on. One that a macro makes is named in its call.
fn home_of<'a>(item: &str, sources: &'a BTreeMap<Module, String>) -> Option<&'a Module> {
    let starts =
        ["pub struct ", "pub enum ", "pub type ", "pub const ", "pub fn ", "!("].map(|start| format!("{start}{item}"));
    let defines = |text: &str| {
        let mut found =
            starts.iter().flat_map(|start| text.match_indices(start).map(|(at, start)| &text[at + start.len()..]));
        found.any(|rest| rest.starts_with([' ', '(', '<', ':', ';', ',']))
    };
    sources.iter().find(|(_, text)| !item.is_empty() && defines(text)).map(|(module, _)| module)
}

fn imports(sources: &BTreeMap<Module, String>) -> Imports {
    let target = |module: &Module, path: &[String]| {
        let supers = path.iter().take_while(|segment| *segment == "super").count();
        let mut whole = match path[0].as_str() {
            "crate" => path[1..].to_vec(),
            "self" => [module, &path[1..]].concat(),
            _ => [&module[..module.len() - supers], &path[supers..]].concat(),
        };
        let item = whole.first().cloned().unwrap_or_default();
        // A path into another crate ends up at the module itself.
        while !sources.contains_key(&whole) && whole.pop().is_some() {}
        if whole.is_empty() { home_of(&item, sources).unwrap_or(module).clone() } else { whole }
    };
    let of_file = |(module, text): (&Module, &String)| {
        let mut paths = Paths::default();
        paths.visit_file(&syn::parse_file(text).unwrap());
        (module.clone(), paths.0.iter().map(|path| target(module, path)).filter(|other| other != module).collect())
    };
    sources.iter().map(of_file).collect()
}

/// The modules that are left once all are taken away that import, or are imported by, none of the rest.
fn in_circles(mut imports: Imports) -> Vec<String> {
    loop {
        let before = imports.clone();
        imports.retain(|module, own| {
            own.iter().any(|other| before.contains_key(other)) && before.values().any(|other| other.contains(module))
        });
        if imports.len() == before.len() {
            return imports.keys().map(|module| module.join("::")).collect();
        }
    }
}

fn upward(imports: &Imports, layers: &str) -> Vec<String> {
    let depth = |module: &Module| {
        let layer = |name: &String| layers.split(' ').position(|member| member == name);
        module.first().map(|name| layer(name).unwrap_or_else(|| panic!("{name} is in no layer")))
    };
    let pairs = imports.iter().flat_map(|(module, own)| own.iter().map(move |other| (module, other)));
    let wrong = pairs.filter(|(module, other)| depth(other) < depth(module));
    wrong.map(|(module, other)| format!("{} imports {}", module.join("::"), other.join("::"))).collect()
}

#[test]
fn no_files_import_each_other_in_a_circle() {
    let circles = LAYERS.map(|(package, _)| in_circles(imports(&sources_of(package))));
    assert_eq!(circles.concat(), [""; 0]);
}

#[test]
fn imports_point_down_the_layers() {
    let wrong = LAYERS.map(|(package, layers)| upward(&imports(&sources_of(package)), layers));
    assert_eq!(wrong.concat(), [""; 0]);
}

#[test]
fn a_circle_and_an_upward_import_are_both_found() {
    let files =
        [("", ""), ("top", "fn f() { part::g() }"), ("top part", "use crate::{low::X};"), ("low", "use super::top;")];
    let sources = files.map(|(path, text)| (path.split_whitespace().map(str::to_owned).collect(), text.to_owned()));
    let imports = imports(&sources.into());
    assert_eq!(upward(&imports, "top low"), ["low imports top"]);
    assert_eq!(in_circles(imports), ["low", "top", "top::part"]);
}

#[test]
fn every_module_starts_by_saying_what_it_is_for() {
    for (package, _) in LAYERS {
        let silent: Vec<_> = sources_of(package).into_iter().filter(|(_, text)| !text.starts_with("//! ")).collect();
        assert_eq!(silent.iter().map(|(module, _)| module.join("::")).collect::<Vec<_>>(), [""; 0], "{package}");
    }
}
