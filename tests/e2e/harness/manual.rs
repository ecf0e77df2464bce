//! The manual's pages, and a shell that runs their commands as a reader would.

use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Process, charts, eventually, in_repository, in_tools, run, toolberth};

/// The README, the changelog, the benchmark's page and every page under `docs`.
pub fn pages() -> Vec<PathBuf> {
    let files = ["docs", "docs/how-to", "docs/fields", "docs/providers"]
        .map(|folder| std::fs::read_dir(in_repository(folder)).unwrap());
    let pages = files.into_iter().flatten().map(|entry| entry.unwrap().path());
    let pages = pages.filter(|path| path.extension() == Some("md".as_ref()));
    pages.chain(["README.md", "CHANGELOG.md", "bench/README.md"].map(in_repository)).collect()
}

/// Each fenced block of a page: the words after its opening fence, and its text.
pub fn blocks(page: &Path) -> Vec<(String, String)> {
    let text = std::fs::read_to_string(page).unwrap();
    let fenced = text.split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap());
    fenced.map(|(kind, text)| (kind.trim().to_owned(), text.to_owned())).collect()
}

/// One bash, in a folder that has the checkout's examples and chart. Dropping it ends all that it has started.
pub struct Reader {
    pub shell: Process,
    steps: usize,
    folder: TempDir,
}

impl Reader {
    /// `variables` stand for what the pages' blocks of `sh setup` would set.
    pub fn new(variables: &[(&str, &str)]) -> Self {
        let folder = TempDir::new().unwrap();
        for (name, place) in [("examples", in_repository("examples")), ("charts", charts())] {
            std::os::unix::fs::symlink(place, folder.path().join(name)).unwrap();
        }
        std::os::unix::fs::symlink(toolberth().get_program(), folder.path().join("toolberth")).unwrap();
        let own = [folder.path().to_owned(), in_tools("bin"), in_tools("clients/node_modules/.bin")];
        let inherited = std::env::var_os("PATH").unwrap();
        let path = std::env::join_paths(own.into_iter().chain(std::env::split_paths(&inherited))).unwrap();

        let mut bash = Command::new("bash");
        bash.current_dir(&folder)
            .env("PATH", path)
            .env("HOME", folder.path())
            .env_remove("XDG_STATE_HOME")
            .env("BROWSER", "true");
        let mut shell = Process::start(bash.envs(variables.iter().copied()).process_group(0));
        shell.send_line("exec 2>&1; set -o pipefail; trap 'ending=fails' ERR");
        Self { shell, steps: 0, folder }
    }

    /// Runs the page's commands, by the rules in `docs/development.md`.
    pub async fn follow(&mut self, page: &str) {
        let blocks = blocks(&in_repository(page));
        let first_step = self.steps;
        for (place, (kind, commands)) in blocks.iter().enumerate() {
            let expected = blocks.get(place + 1).filter(|(kind, _)| kind == "text").map_or("", |(_, text)| text);
            let missing = |printed: &str| expected.lines().find(|line| !shows(printed, line));
            match &**kind {
                "sh" | "sh fails" => {
                    let (has_failed, printed) = self.try_run(commands).await;
                    let outcome = (has_failed, missing(&printed));
                    assert_eq!(outcome, (kind == "sh fails", None), "{page}:\n{commands}\n{printed}");
                }
                "sh looks" => eventually(expected, async || missing(&self.try_run(commands).await.1).is_none()).await,
                other => assert!(other == "sh setup" || !other.starts_with("sh"), "{page}: what is {other}?"),
            }
        }
        assert!(self.steps > first_step, "{page} has no commands");
    }

    pub async fn run(&mut self, commands: &str) -> String {
        let (has_failed, printed) = self.try_run(commands).await;
        assert!(!has_failed, "{commands}\n{printed}");
        printed
    }

    /// Whether any of the commands has failed, and what they have printed.
    pub async fn try_run(&mut self, commands: &str) -> (bool, String) {
        self.steps += 1;
        std::fs::write(self.folder.path().join(".step"), commands).unwrap();
        let first_line = self.shell.stdout.all().len();
        let mark = format!("step {} ends and ", self.steps);
        self.shell.send_line(&format!("ending=works; source ./.step </dev/null; echo; echo {mark}$ending"));
        let ending = self.shell.stdout.find(&mark).await;
        (ending.ends_with("fails"), self.shell.stdout.all()[first_line..].join("\n"))
    }
}

/// Whether one line has all of the pattern's parts in their order, however its columns are spaced.
fn shows(printed: &str, pattern: &str) -> bool {
    let spaced_once = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    printed.lines().map(spaced_once).any(|line| {
        let after = |rest: String, part: &str| Some(rest.split_once(&spaced_once(part))?.1.to_owned());
        pattern.split("...").try_fold(line, after).is_some()
    })
}

impl Drop for Reader {
    fn drop(&mut self) {
        let _ = run(Command::new("bash").args(["-c", &format!("kill -KILL -- -{}", self.shell.id())]), "");
    }
}
