//! Tells the program which commit it is built from, for `--version` and `toolberth_build_info`.

use std::path::Path;
use std::process::Command;

const COMMIT_DIGITS: usize = 7;

fn main() {
    // A build without the repository, as in the Dockerfile, is given its commit.
    println!("cargo::rerun-if-env-changed=TOOLBERTH_COMMIT");
    let given = std::env::var("TOOLBERTH_COMMIT").ok().filter(|commit| !commit.is_empty());
    let commit = given.or_else(checked_out_commit).unwrap_or("unknown".into());
    println!("cargo::rustc-env=TOOLBERTH_BUILT_FROM={commit:.COMMIT_DIGITS$}");
}

fn checked_out_commit() -> Option<String> {
    // A copy of the source may lie within some other repository, whose commit says nothing.
    if !Path::new("../.git").exists() {
        return None;
    }
    // A commit or checkout changes one of these files. Cargo would build again at every run if told of a missing one.
    let branch = git(&["symbolic-ref", "HEAD"]);
    for name in ["HEAD", "logs/HEAD"].into_iter().chain(branch.as_deref()) {
        if let Some(file) = git(&["rev-parse", "--git-path", name]).filter(|file| Path::new(file).exists()) {
            println!("cargo::rerun-if-changed={file}");
        }
    }
    git(&["rev-parse", "HEAD"])
}

fn git(arguments: &[&str]) -> Option<String> {
    let output = Command::new("git").args(arguments).output().ok().filter(|output| output.status.success())?;
    Some(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}
