//! A real Chromium, driven through its DevTools protocol on a pair of pipes.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, channel};
use std::time::Duration;

use base64::Engine;
use serde_json::{Value, json};

/// A cold start on a loaded machine takes tens of seconds.
const PATIENCE: Duration = Duration::from_secs(180);

const FLAGS: [&str; 8] = [
    "--headless",
    "--remote-debugging-pipe",
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
];

pub struct Browser {
    process: Child,
    messages: Receiver<Value>,
    events: Vec<Value>,
    session: Value,
    calls: u64,
    folder: tempfile::TempDir,
}

fn executable() -> Option<PathBuf> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let on_path = |name| std::env::split_paths(&path).map(|d| d.join(name)).find(|f| f.is_file());
    (std::env::var_os("CHROMIUM").map(PathBuf::from))
        .or_else(|| ["chromium", "chromium-browser", "google-chrome"].into_iter().find_map(on_path))
}

impl Browser {
    /// `None` where there is no browser, which in CI is a failure.
    pub fn start() -> Option<Self> {
        let Some(executable) = executable() else {
            osstream_skip::missing("chromium");
            return None;
        };
        let folder = tempfile::tempdir().unwrap();
        let is_root = folder.path().metadata().unwrap().uid() == 0;
        // Chromium wants the pipes as descriptors 3 and 4.
        let mut process = Command::new("sh")
            .args(["-c", r#"exec "$0" "$@" 3<&0 4>&1 </dev/null >/dev/null"#])
            .arg(executable)
            .args(FLAGS)
            .args(is_root.then_some("--no-sandbox"))
            .arg(format!("--user-data-dir={}", folder.path().join("profile").display()))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::null())
            .spawn()
            .unwrap();
        let (sender, messages) = channel();
        let output = BufReader::new(process.stdout.take().unwrap());
        std::thread::spawn(move || {
            (output.split(0).map_while(Result::ok))
                .try_for_each(|message| sender.send(serde_json::from_slice(&message).unwrap()))
        });
        let mut browser =
            Self { process, messages, events: Vec::new(), session: Value::Null, calls: 0, folder };
        let tab = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        let attach = json!({"targetId": tab["targetId"], "flatten": true});
        browser.session = browser.call("Target.attachToTarget", attach)["sessionId"].take();
        for domain in ["Page", "Network", "Log"] {
            browser.call(&format!("{domain}.enable"), json!({}));
        }
        Some(browser)
    }

    fn send(&mut self, method: &str, params: Value) -> std::io::Result<()> {
        self.calls += 1;
        let mut request = json!({"id": self.calls, "method": method, "params": params});
        if !self.session.is_null() {
            request["sessionId"] = self.session.clone();
        }
        self.process.stdin.as_mut().unwrap().write_all(format!("{request}\0").as_bytes())
    }

    fn receive(&self) -> Value {
        self.messages.recv_timeout(PATIENCE).expect("chromium ended, or does not answer")
    }

    fn call(&mut self, method: &str, params: Value) -> Value {
        self.send(method, params).unwrap();
        loop {
            let mut message = self.receive();
            if message["id"] == self.calls {
                assert!(message["error"].is_null(), "{method}: {message}");
                return message["result"].take();
            }
            self.events.push(message);
        }
    }

    /// Loads a page, and fails if it asks for anything else or the browser complains of it.
    pub fn open(&mut self, page: &str) {
        let file = self.folder.path().join(format!("{}.html", self.calls));
        std::fs::write(&file, page).unwrap();
        let url = format!("file://{}", file.display());
        self.events.clear();
        let load = self.call("Page.navigate", json!({"url": url}))["loaderId"].take();
        self.call("Page.setLifecycleEventsEnabled", json!({"enabled": true}));
        let is_loaded =
            |e: &Value| e["params"]["name"] == "load" && e["params"]["loaderId"] == load;
        while !self.events.iter().any(is_loaded) {
            self.events.push(self.receive());
        }
        let of = |method: &'static str| self.events.iter().filter(move |e| e["method"] == method);
        let requests = of("Network.requestWillBeSent").map(|e| &e["params"]["request"]["url"]);
        assert_eq!(requests.filter(|url| *url != "data:,").collect::<Vec<_>>(), [&json!(url)]);
        assert_eq!(of("Log.entryAdded").next(), None);
    }

    pub fn view(&mut self, width: u32, scheme: &str) {
        let screen =
            json!({"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": false});
        self.call("Emulation.setDeviceMetricsOverride", screen);
        let features = json!([{"name": "prefers-color-scheme", "value": scheme}]);
        self.call("Emulation.setEmulatedMedia", json!({"features": features}));
    }

    pub fn evaluate(&mut self, expression: &str) -> Value {
        let mut answer =
            self.call("Runtime.evaluate", json!({"expression": expression, "returnByValue": true}));
        assert!(answer["exceptionDetails"].is_null(), "{expression}: {answer}");
        answer["result"]["value"].take()
    }

    /// A property of every element that a selector finds.
    pub fn each(&mut self, selector: &str, property: &str) -> Vec<Value> {
        let all = format!("[...document.querySelectorAll({selector:?})].map(e => {property})");
        serde_json::from_value(self.evaluate(&all)).unwrap()
    }

    /// Saves a picture of the whole page in `$SCREENSHOTS`, if that is set.
    pub fn photograph(&mut self, name: &str) {
        let Some(folder) = std::env::var_os("SCREENSHOTS") else { return };
        let mut clip = self.call("Page.getLayoutMetrics", json!({}))["cssContentSize"].take();
        clip["scale"] = 1.into();
        let whole = json!({"clip": clip, "captureBeyondViewport": true});
        let picture = self.call("Page.captureScreenshot", whole);
        let png = base64::prelude::BASE64_STANDARD.decode(picture["data"].as_str().unwrap());
        std::fs::write(Path::new(&folder).join(format!("{name}.png")), png.unwrap()).unwrap();
    }
}

impl Drop for Browser {
    /// Chromium ends, and takes its helpers along, when its pipe closes.
    fn drop(&mut self) {
        drop(self.process.stdin.take());
        while self.messages.recv_timeout(PATIENCE).is_ok() {}
        let _ = self.process.kill();
        let _ = self.process.wait();
    }
}
