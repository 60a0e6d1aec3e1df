//! A stand-in for as much of Google Cloud Storage's XML API as Weir uses.
//!
//! It shows what Weir sends. It says nothing about how the real service answers.

use std::collections::{BTreeMap, BTreeSet};

use crate::{Reply, Request, Stub};

const TOKEN: &str = "testtoken";
/// Few, so that listings in tests run to several pages.
const PAGE: usize = 4;

/// A running stand-in, in which every bucket exists.
pub struct Gcs {
    stub: Stub,
}

impl Gcs {
    /// Starts one that honours preconditions.
    pub fn start() -> Self {
        Self::ignoring(|_, _| false)
    }

    /// Starts one that ignores a write's precondition if `ignores` its path and generation.
    pub fn ignoring(ignores: fn(&str, u64) -> bool) -> Self {
        let (objects, parts, gzipped) = Default::default();
        let mut buckets = Buckets { ignores, objects, parts, gzipped, generation: 100 };
        Self { stub: Stub::start(move |request| buckets.answer(request)) }
    }

    /// The variables that point object_store at this server alone.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![("GOOGLE_BASE_URL", self.stub.endpoint()), ("GOOGLE_BEARER_TOKEN", TOKEN.to_owned())]
    }

    /// Stores an object at `/bucket/key` as a producer would, with these further headers.
    pub fn upload(&self, path: &str, headers: &[(&str, &str)], bytes: &[u8]) {
        let headers = headers.iter().map(|(name, value)| ((*name).into(), (*value).into()));
        let token = ("authorization".to_owned(), format!("Bearer {TOKEN}"));
        self.stub.answer(&Request {
            method: "PUT".into(),
            path: path.into(),
            query: BTreeMap::new(),
            headers: headers.chain([token]).collect(),
            body: bytes.into(),
        });
    }

    /// The requests since the last call.
    pub fn take_requests(&self) -> Vec<Request> {
        self.stub.take_requests()
    }
}

struct Object {
    generation: u64,
    bytes: Vec<u8>,
}

struct Buckets {
    ignores: fn(&str, u64) -> bool,
    /// By `/bucket/key`.
    objects: BTreeMap<String, Object>,
    /// By upload, then by number.
    parts: BTreeMap<String, BTreeMap<u32, Vec<u8>>>,
    /// The objects with `Content-Encoding: gzip`.
    gzipped: BTreeSet<String>,
    generation: u64,
}

impl Buckets {
    fn answer(&mut self, request: &Request) -> Reply {
        let Request { method, path, query, headers, body } = request;
        if headers.get("authorization") != Some(&format!("Bearer {TOKEN}")) {
            return error(401, "AuthenticationRequired");
        }
        self.generation += 1;
        match (method.as_str(), query.get("uploadId")) {
            ("GET", _) if query.contains_key("list-type") => self.list(path, query),
            ("GET" | "HEAD", _) => self.get(path, headers),
            ("PUT", None) => {
                self.gzipped.extend(headers.contains_key("content-encoding").then(|| path.clone()));
                let present = self.objects.get(path).map_or(0, |object| object.generation);
                let wanted = headers.get("x-goog-if-generation-match");
                match wanted.map(|wanted| wanted.parse().expect("a generation is a number")) {
                    Some(wanted) if wanted != present && !(self.ignores)(path, wanted) => {
                        error(412, "PreconditionFailed")
                    }
                    _ => self.store(path, body.clone(), String::new()),
                }
            }
            ("DELETE", None)
                if headers.get("x-goog-if-generation-match").is_some_and(|wanted| {
                    self.objects.get(path).is_some_and(|it| *wanted != it.generation.to_string())
                }) =>
            {
                error(412, "PreconditionFailed")
            }
            ("DELETE", None) => match self.objects.remove(path) {
                Some(_) => Reply::new(204, ""),
                None => error(404, "NoSuchKey"),
            },
            ("POST", None) => {
                let id = element("UploadId", &self.generation.to_string());
                Reply::new(200, element("InitiateMultipartUploadResult", &id))
            }
            ("PUT", Some(upload)) => {
                let number = query["partNumber"].parse().expect("a part has a number");
                self.parts.entry(upload.clone()).or_default().insert(number, body.clone());
                Reply::new(200, "").with("etag", etag(self.generation))
            }
            ("POST", Some(upload)) => {
                let parts = self.parts.remove(upload).unwrap_or_default().into_values();
                let tag = element("ETag", &etag(self.generation));
                let result = element("CompleteMultipartUploadResult", &tag);
                self.store(path, parts.collect::<Vec<_>>().concat(), result)
            }
            ("DELETE", Some(upload)) => {
                self.parts.remove(upload);
                Reply::new(204, "")
            }
            _ => error(405, "MethodNotAllowed"),
        }
    }

    fn store(&mut self, path: &str, bytes: Vec<u8>, reply: String) -> Reply {
        self.objects.insert(path.to_owned(), Object { generation: self.generation, bytes });
        described(Reply::new(200, reply), self.generation)
    }

    fn get(&self, path: &str, headers: &BTreeMap<String, String>) -> Reply {
        let Some(Object { generation, bytes }) = self.objects.get(path) else {
            return error(404, "NoSuchKey");
        };
        if headers.get("if-match").is_some_and(|wanted| *wanted != etag(*generation)) {
            return error(412, "PreconditionFailed");
        }
        let is_gzipped = self.gzipped.contains(path);
        // Google inflates it, whatever range was asked for, and then knows no length or ETag.
        if is_gzipped && headers.get("accept-encoding").is_none_or(|it| !it.contains("gzip")) {
            return Reply::new(200, "inflated").without_length();
        }
        let range = headers.get("range").map(|range| {
            let (first, last) = range["bytes=".len()..].split_once('-').expect("a range has ends");
            let [first, last] = [first, last].map(|end| end.parse::<usize>().expect("an offset"));
            (first, last.min(bytes.len() - 1))
        });
        let reply = match range {
            Some((first, last)) => Reply::new(206, &bytes[first..=last])
                .with("content-range", format_args!("bytes {first}-{last}/{}", bytes.len())),
            None => Reply::new(200, bytes.clone()),
        };
        let reply = if is_gzipped { reply.without_length() } else { reply };
        described(reply, *generation).with("x-goog-stored-content-length", bytes.len())
    }

    fn list(&self, bucket: &str, query: &BTreeMap<String, String>) -> Reply {
        let parameter = |name: &str| query.get(name).map_or("", String::as_str);
        let (bucket, prefix) = (format!("{bucket}/"), parameter("prefix"));
        let names: BTreeSet<&str> = (self.objects.keys())
            .filter_map(|path| path.strip_prefix(&bucket).filter(|key| key.starts_with(prefix)))
            .map(|key| match key[prefix.len()..].find('/') {
                Some(end) if parameter("delimiter") == "/" => &key[..=prefix.len() + end],
                _ => key,
            })
            .filter(|name| *name > parameter("continuation-token"))
            .collect();
        let (mut objects, mut folders, mut next) = (String::new(), String::new(), String::new());
        for (index, name) in names.iter().take(PAGE).enumerate() {
            let text = name.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;");
            match self.objects.get(&format!("{bucket}{name}")) {
                Some(Object { generation, bytes }) => {
                    let fields = [
                        element("Key", &text),
                        element("LastModified", "2026-01-01T00:00:00.000Z"),
                        element("ETag", &etag(*generation)),
                        element("Size", &bytes.len().to_string()),
                    ];
                    objects += &element("Contents", &fields.concat());
                }
                None => folders += &element("CommonPrefixes", &element("Prefix", &text)),
            }
            if index + 1 == PAGE && names.len() > PAGE {
                next = element("NextContinuationToken", &text);
            }
        }
        Reply::new(200, element("ListBucketResult", &[next, objects, folders].concat()))
    }
}

fn described(reply: Reply, generation: u64) -> Reply {
    reply
        .with("etag", etag(generation))
        .with("x-goog-generation", generation)
        .with("last-modified", "Thu, 01 Jan 2026 00:00:00 GMT")
}

fn etag(generation: u64) -> String {
    format!("\"{generation:032x}\"")
}

fn element(name: &str, content: &str) -> String {
    format!("<{name}>{content}</{name}>")
}

fn error(status: u16, code: &str) -> Reply {
    Reply::new(status, element("Error", &element("Code", code)))
}
