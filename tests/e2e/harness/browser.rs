//! A real browser, and the official clients as they sign in through one.

use tempfile::TempDir;

use super::{Process, Value, in_repository, json, program};

/// A script that answers each line of JSON with one.
struct Script {
    process: Process,
    answers: usize,
    /// For temporary files, which a script that is killed would leave behind.
    _folder: TempDir,
}

impl Script {
    fn start(runtime: &str, file: &str, arguments: &[&str]) -> Self {
        let folder = TempDir::new().unwrap();
        let script = in_repository("tests/clients").join(file);
        let process = Process::start(program(runtime).arg(script).args(arguments).env("TMPDIR", folder.path()));
        Self { process, answers: 0, _folder: folder }
    }

    async fn answer(&mut self) -> Value {
        self.answers += 1;
        serde_json::from_str(&self.process.stdout.nth(self.answers - 1).await).unwrap()
    }

    async fn ask(&mut self, command: Value) -> Value {
        self.process.send_line(&command.to_string());
        let answer = self.answer().await;
        assert!(answer.get("failed").is_none(), "{command}: {answer}");
        answer
    }
}

/// Chromium. Each step returns the text of the page that it leads to.
pub struct Browser(Script);

impl Browser {
    pub fn start() -> Self {
        Self(Script::start("node", "browser.mjs", &[]))
    }

    async fn step(&mut self, command: Value) -> String {
        let answer = self.0.ask(command.clone()).await;
        assert_eq!(answer["violations"], json!([]), "{command}");
        answer["text"].as_str().unwrap().to_owned()
    }

    pub async fn open(&mut self, url: &str) -> String {
        self.step(json!({"open": url})).await
    }

    /// Goes on in this person's own window, with its own cookies.
    pub async fn switch_to(&mut self, person: &str) -> &mut Self {
        self.step(json!({"person": person})).await;
        self
    }

    /// Checks the page's accessibility and width, on a phone in the dark and on a desktop in the light.
    pub async fn inspect(&mut self, name: &str) -> String {
        self.step(json!({"look": name})).await
    }

    pub async fn use_a_phone(&mut self) {
        self.step(json!({"phone": true})).await;
    }

    pub async fn tick_all(&mut self) {
        self.step(json!({"tick": true})).await;
    }

    pub async fn unfold(&mut self, words: &str) -> String {
        self.step(json!({"unfold": words})).await
    }

    pub async fn url(&mut self) -> String {
        self.0.ask(json!({})).await["url"].as_str().unwrap().to_owned()
    }

    /// Fills in fields, and then presses the button or link with these words.
    pub async fn submit(&mut self, fields: Value, words: &str) -> String {
        self.step(json!({"fill": fields, "press": words})).await
    }

    pub async fn press(&mut self, words: &str) -> String {
        self.submit(json!({}), words).await
    }

    pub async fn choose_file(&mut self, field: &str, file: &std::path::Path) {
        self.step(json!({"choose": {field: file}})).await;
    }

    pub async fn back(&mut self) {
        self.step(json!({"back": true})).await;
    }

    pub async fn reload(&mut self) -> String {
        self.step(json!({"reload": true})).await
    }

    /// What the page's fields hold.
    pub async fn values(&mut self) -> Vec<Value> {
        self.0.ask(json!({})).await["values"].as_array().unwrap().clone()
    }

    pub async fn forget_cookies(&mut self) {
        self.step(json!({"forget": true})).await;
    }
}

/// An official client that has been given nothing but the endpoint's URL.
pub struct SigningClient(Script);

impl SigningClient {
    pub fn start(runtime: &str, url: &str) -> Self {
        Self(Script::start(runtime, if runtime == "node" { "url-only.mjs" } else { "url_only.py" }, &[url]))
    }

    /// The tool's result, or the URL that the client wants a person to open first.
    pub async fn call(&mut self, tool: &str) -> Result<Value, String> {
        let answer = self.0.ask(json!({"name": tool})).await;
        answer["open"].as_str().map_or(Ok(answer.clone()), |url| Err(url.to_owned()))
    }

    /// The result of the call that had to wait for a sign-in.
    pub async fn result(&mut self) -> Value {
        self.0.answer().await
    }
}
