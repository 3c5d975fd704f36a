//! A headless Chromium, driven through WebDriver. It can reach nothing but loopback.

use std::process::Command;

use anyhow::{Context, Result};
use http::Method;
use serde_json::{Value, json};

use crate::endpoint::Endpoint;
use crate::{Daemon, Sandbox, eventually, free_port, on_path, text};

const ELEMENT: &str = "/element-6066-11e4-a52e-4f735466cecf";
const SWITCHES: [&str; 9] = [
    "--headless=new",
    // Chromium's sandbox does not start as root, as in a container.
    "--no-sandbox",
    "--disable-gpu",
    "--disable-dev-shm-usage",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

/// Dropping it ends every process of the browser.
pub struct Browser {
    driver: Endpoint,
    session: String,
    _daemon: Daemon,
    _sandbox: Sandbox,
}

impl Browser {
    pub const TAB: &str = "\u{e004}";
    pub const ENTER: &str = "\u{e007}";

    pub fn start() -> Result<Self> {
        let program = |name| on_path(name).context("install chromium and chromium-driver");
        let (sandbox, port, mut command) = (Sandbox::new()?, free_port()?, Command::new(program("chromedriver")?));
        command.arg(format!("--port={port}")).env("TMPDIR", sandbox.path("")).env("HOME", sandbox.path(""));
        let (daemon, driver) = (sandbox.start("chromedriver", &mut command)?, Endpoint::new("http", port, None)?);
        eventually("chromedriver", || driver.get("/status")?.assert_accepted())?;
        let options = json!({"binary": program("chromium")?, "args": SWITCHES});
        let wanted = json!({"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "SEVERE"}});
        let started = post(&driver, "/session", &json!({"capabilities": {"alwaysMatch": wanted}}))?;
        let session = format!("/session/{}", text(&started, "/sessionId"));
        let browser = Browser { driver, session, _daemon: daemon, _sandbox: sandbox };
        browser.resize(1280)?;
        Ok(browser)
    }

    pub fn open(&self, address: &str) -> Result<()> {
        self.command("/url", &json!({"url": address})).map(drop)
    }

    pub fn reload(&self) -> Result<()> {
        self.command("/refresh", &json!({})).map(drop)
    }

    /// Clicks the first element that an XPath finds, once there is one.
    pub fn click(&self, path: &str) -> Result<()> {
        let found = eventually(path, || self.command("/element", &json!({"using": "xpath", "value": path})))?;
        self.command(&format!("/element/{}/click", text(&found, ELEMENT)), &json!({})).map(drop)
    }

    pub fn press(&self, keys: &str) -> Result<()> {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|kind| json!({"type": kind, "value": key})));
        let keyboard = json!({"type": "key", "id": "keyboard", "actions": strokes.collect::<Value>()});
        self.command("/actions", &json!({"actions": [keyboard]})).map(drop)
    }

    /// The value of a JavaScript expression, or of the promise that it gives.
    pub fn evaluate(&self, expression: &str) -> Result<Value> {
        self.command("/execute/sync", &json!({"script": format!("return {expression}"), "args": []}))
    }

    /// What a person reads in the first element that a CSS selector finds.
    pub fn text(&self, selector: &str) -> Result<String> {
        let shown = self.evaluate(&format!("document.querySelector({}).innerText", json!(selector)))?;
        Ok(text(&shown, "").into())
    }

    pub fn clipboard(&self) -> Result<String> {
        self.command("/permissions", &json!({"descriptor": {"name": "clipboard-read"}, "state": "granted"}))?;
        Ok(text(&self.evaluate("navigator.clipboard.readText()")?, "").into())
    }

    pub fn resize(&self, width: u32) -> Result<()> {
        let metrics = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
        self.command("/goog/cdp/execute", &json!({"cmd": "Emulation.setDeviceMetricsOverride", "params": metrics}))
            .map(drop)
    }

    /// The console's errors since the last call: failed loads, refused content and exceptions.
    pub fn errors(&self) -> Result<Value> {
        self.command("/se/log", &json!({"type": "browser"}))
    }

    fn command(&self, path: &str, body: &Value) -> Result<Value> {
        post(&self.driver, &format!("{}{path}", self.session), body)
    }
}

fn post(driver: &Endpoint, path: &str, body: &Value) -> Result<Value> {
    let reply = driver.send(Method::POST, path, "application/json", body.to_string().into())?.assert_accepted()?;
    reply.get("value").cloned().context("the reply has no value")
}
