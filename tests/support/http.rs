//! Requests to a `weir` that listens.

use weir_testkit::wait_until_blocking;

use super::Process;

/// The status and the body of the answer to a GET. Not for use inside a runtime.
pub(crate) fn get(url: &str) -> (u16, String) {
    let client = reqwest::blocking::Client::builder().no_proxy().build().unwrap();
    let reply = client.get(url).send().unwrap();
    (reply.status().as_u16(), reply.text().unwrap())
}

impl Process {
    /// Where it listens, such as `http://127.0.0.1:4711`. Start it with `--listen 127.0.0.1:0`.
    pub(crate) fn url(&self) -> String {
        let announced = || {
            let log = self.log();
            let line = log.split_inclusive('\n').rfind(|line| line.contains("listening"))?;
            let url = &line[line.find("http://")?..];
            Some(url[..url.find(['"', ' ', '\n'])?].to_owned())
        };
        wait_until_blocking("it says where it listens", || announced().is_some());
        announced().unwrap()
    }

    /// The status and the body of its answer to a GET of `path`.
    pub(crate) fn get(&self, path: &str) -> (u16, String) {
        get(&(self.url() + path))
    }

    /// Waits until `/readyz` says that it is ready.
    pub(crate) fn await_ready(&self) {
        wait_until_blocking("it is ready", || self.get("/readyz").0 == 200);
    }
}
