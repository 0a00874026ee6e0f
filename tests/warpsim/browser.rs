//! Headless Chromium, driven through its DevTools pipe. `CHROMIUM` names the program if it is not `chromium`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use serde_json::{Value, json};

use crate::Folder;

/// The pipe is descriptors 3 and 4. Chromium will not start as root with its sandbox on.
const START: &str = r#"[ "$(id -u)" = 0 ] && sandbox=--no-sandbox
exec "${CHROMIUM:-chromium}" $sandbox --headless --disable-gpu --disable-quic --no-first-run --disable-sync \
  --disable-background-networking --disable-component-update --user-data-dir=profile --window-size=1280,900 \
  --remote-debugging-pipe 3<&0 4>&1 </dev/null >/dev/null 2>&1"#;

pub(crate) struct Browser {
    process: Child,
    replies: BufReader<ChildStdout>,
    session: Option<Value>,
}

impl Browser {
    pub(crate) fn open(folder: &Folder, page: &str) -> Self {
        let mut command = Command::new("sh");
        command.args(["-c", START]).current_dir(folder.path("")).stdin(Stdio::piped()).stdout(Stdio::piped());
        let mut process = command.spawn().unwrap();
        let replies = BufReader::new(process.stdout.take().unwrap());
        let mut browser = Self { process, replies, session: None };
        let mut target = browser.call("Target.createTarget", json!({"url": "about:blank"}));
        target["flatten"] = true.into();
        browser.session = Some(browser.call("Target.attachToTarget", target)["sessionId"].take());
        browser.call("Page.enable", json!({}));
        browser.call("Page.navigate", json!({"url": format!("file://{}", folder.path(page).display())}));
        while browser.receive()["method"] != "Page.loadEventFired" {}
        browser
    }

    /// The value of an expression in the page.
    pub(crate) fn ask(&mut self, expression: &str) -> Value {
        let mut reply = self.call("Runtime.evaluate", json!({"expression": expression}));
        assert!(reply["exceptionDetails"].is_null(), "{expression}: {reply}");
        reply["result"]["value"].take()
    }

    pub(crate) fn press(&mut self, key: &str) {
        let (code, text) = match key {
            "Tab" => (9, ""),
            "Enter" => (13, "\r"),
            "ArrowRight" => (39, ""),
            _ => panic!("no code for {key}"),
        };
        for kind in ["keyDown", "keyUp"] {
            self.call(
                "Input.dispatchKeyEvent",
                json!({"type": kind, "key": key, "windowsVirtualKeyCode": code, "text": text}),
            );
        }
    }

    /// Presses Tab until the focus is on an element that matches.
    pub(crate) fn tab_to(&mut self, selector: &str) {
        let reached = (0..200).any(|_| {
            self.press("Tab");
            self.ask(&format!("document.activeElement.matches('{selector}')")) == true
        });
        assert!(reached, "Tab never reaches {selector}");
    }

    fn call(&mut self, method: &str, parameters: Value) -> Value {
        let mut request = json!({"id": 1, "method": method, "params": parameters});
        if let Some(session) = &self.session {
            request["sessionId"] = session.clone();
        }
        write!(self.process.stdin.as_ref().unwrap(), "{request}\0").expect("is Chromium installed?");
        let mut reply = std::iter::repeat_with(|| self.receive()).find(|message| message["id"] == 1).unwrap();
        assert!(reply["error"].is_null(), "{method}: {reply}");
        reply["result"].take()
    }

    fn receive(&mut self) -> Value {
        let mut message = Vec::new();
        self.replies.read_until(0, &mut message).unwrap();
        assert_eq!(message.pop(), Some(0), "Chromium has gone; is it installed?");
        serde_json::from_slice(&message).unwrap()
    }
}

impl Drop for Browser {
    /// Chromium ends when its pipe closes, which waiting for it does.
    fn drop(&mut self) {
        let _ = self.process.wait();
    }
}
