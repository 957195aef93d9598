//! One page of headless Chromium, driven over the DevTools protocol on a pipe. It ends when the pipe closes.

use std::path::Path;
use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use sandbox::{Scratch, eventually};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};
use tokio::sync::Mutex;

const FLAGS: [&str; 10] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

pub(super) struct Browser {
    pipe: Mutex<Pipe>,
    session: Value,
    _process: Child,
    _profile: Scratch,
}

struct Pipe {
    requests: ChildStdin,
    answers: BufReader<ChildStdout>,
    last_id: u64,
    partial: Vec<u8>,
    /// What the page's scripts have thrown.
    exceptions: Vec<Value>,
}

impl Browser {
    /// None where Chromium is not installed.
    pub(super) async fn start() -> Result<Option<Self>> {
        let Some(chromium) = sandbox::system_program("chromium")? else { return Ok(None) };
        let (profile, mut shell) = (Scratch::new()?, Command::new("sh"));
        shell.args(["-c", r#"exec "$@" 3<&0 4>&1 </dev/null >/dev/null 2>&1"#, "sh"]).arg(chromium).args(FLAGS);
        // Chromium refuses to start as root with its sandbox on.
        shell.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        shell.arg(format!("--user-data-dir={}", profile.path().display())).env("HOME", profile.path());
        let mut process = shell.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn()?;
        let (requests, answers) = process.stdin.take().zip(process.stdout.take()).context("no pipes")?;
        let pipe = Pipe { requests, answers: BufReader::new(answers), last_id: 0, partial: vec![], exceptions: vec![] };
        let mut browser = Self { pipe: pipe.into(), session: Value::Null, _process: process, _profile: profile };
        let page = browser.call("Target.createTarget", json!({ "url": "about:blank" })).await?;
        let attach = json!({ "targetId": page["targetId"], "flatten": true });
        browser.session = browser.call("Target.attachToTarget", attach).await?["sessionId"].take();
        browser.call("Runtime.enable", json!({})).await?;
        browser.call("Emulation.setFocusEmulationEnabled", json!({ "enabled": true })).await?;
        let screen = json!({ "width": 1280, "height": 860, "deviceScaleFactor": 1, "mobile": false });
        browser.call("Emulation.setDeviceMetricsOverride", screen).await?;
        Ok(Some(browser))
    }

    async fn call(&self, method: &str, params: Value) -> Result<Value> {
        let pipe = &mut *self.pipe.lock().await;
        pipe.last_id += 1;
        let mut request = json!({ "id": pipe.last_id, "method": method, "params": params });
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        pipe.requests.write_all(format!("{request}\0").as_bytes()).await?;
        loop {
            pipe.answers.read_until(0, &mut pipe.partial).await?;
            let message = std::mem::take(&mut pipe.partial);
            let mut message: Value = serde_json::from_slice(message.strip_suffix(b"\0").context("Chromium ended")?)?;
            if message["method"] == "Runtime.exceptionThrown" {
                pipe.exceptions.push(message["params"].take());
            } else if message["id"] == pipe.last_id {
                ensure!(message["error"].is_null() && pipe.exceptions.is_empty(), "{message} {:?}", pipe.exceptions);
                return Ok(message["result"].take());
            }
        }
    }

    pub(super) async fn open(&self, url: &str) -> Result<()> {
        self.call("Page.navigate", json!({ "url": url })).await.map(drop)
    }

    pub(super) async fn evaluate(&self, script: &str) -> Result<Value> {
        let request = json!({ "expression": script, "returnByValue": true, "awaitPromise": true });
        let mut answer = self.call("Runtime.evaluate", request).await?;
        ensure!(answer["exceptionDetails"].is_null(), "{script}: {}", answer["result"]["description"]);
        Ok(answer["result"]["value"].take())
    }

    /// Waits until an element has this text in it.
    pub(super) async fn shows(&self, selector: &str, text: &str) -> Result<()> {
        eventually(&format!("{selector} shows {text:?}"), || async {
            let script =
                format!("[...document.querySelectorAll({})].map(it => it.textContent).join()", json!(selector));
            let shown = self.evaluate(&script).await?;
            let page = self.evaluate("document.body?.innerText.slice(0, 2000)").await?;
            ensure!(shown.as_str().is_some_and(|shown| shown.contains(text)), "{shown} on the page {page}");
            Ok(())
        })
        .await
    }

    /// Waits for the element that has just this text, and clicks it.
    pub(super) async fn click(&self, selector: &str, text: &str) -> Result<()> {
        let (selector, text) = (json!(selector), json!(text));
        let script =
            format!("[...document.querySelectorAll({selector})].find(it => it.textContent === {text}).click()");
        eventually("it can be clicked", || self.evaluate(&script)).await.map(drop)
    }

    pub(super) async fn press(&self, key: &str) -> Result<()> {
        let text = if key == "Enter" { "\r" } else { "" };
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyDown", "key": key, "text": text })).await?;
        self.call("Input.dispatchKeyEvent", json!({ "type": "keyUp", "key": key })).await.map(drop)
    }

    pub(super) async fn type_text(&self, text: &str) -> Result<()> {
        self.call("Input.insertText", json!({ "text": text })).await.map(drop)
    }

    /// Saves the screen, if `MOORLINE_SCREENSHOTS` names a directory.
    pub(super) async fn photograph(&self, name: &str) -> Result<()> {
        let Some(dir) = std::env::var_os("MOORLINE_SCREENSHOTS") else { return Ok(()) };
        let picture = self.call("Page.captureScreenshot", json!({})).await?;
        let bytes = BASE64_STANDARD.decode(picture["data"].as_str().context("no picture")?)?;
        Ok(std::fs::write(Path::new(&dir).join(format!("{name}.png")), bytes)?)
    }
}
