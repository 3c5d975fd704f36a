//! What the controllers write, as the API server's audit log has it.

use std::fmt;
use std::fs::File;
use std::io::{BufRead, BufReader, Seek, SeekFrom};
use std::process::Command;

use anyhow::Result;
use serde_json::{Value, json};

use crate::chart::NAMESPACE;
use crate::{Sandbox, text};

const LOG: &str = "audit.jsonl";

/// Follows the log. It leaves out Lease renewals, and the reviews that ask about rights and store nothing.
pub struct Audit {
    log: BufReader<File>,
    unfinished_line: Vec<u8>,
}

/// A request to change something, whether it succeeded or not.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Write {
    pub account: String,
    pub verb: String,
    /// Such as `secrets` or `updaterequests/status`.
    pub resource: String,
    pub namespace: String,
    pub name: String,
    pub status: u64,
}

pub(crate) fn turn_on(sandbox: &Sandbox, api_server: &mut Command) -> Result<()> {
    let rules = json!([
        {"level": "None", "resources": [{"group": "coordination.k8s.io"}, {"group": "authorization.k8s.io"}]},
        {
            "level": "Metadata",
            "userGroups": [format!("system:serviceaccounts:{NAMESPACE}")],
            "verbs": ["create", "update", "patch", "delete", "deletecollection"],
        },
    ]);
    let policy =
        json!({"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "omitStages": ["RequestReceived"], "rules": rules});
    api_server.arg("--audit-policy-file").arg(sandbox.write("audit-policy.json", &policy.to_string())?);
    // The size, in megabytes, is one at which the file is never rotated.
    api_server.arg("--audit-log-path").arg(sandbox.write(LOG, "")?).arg("--audit-log-maxsize=100000");
    Ok(())
}

impl Audit {
    pub(crate) fn from_now(sandbox: &Sandbox) -> Result<Self> {
        let mut log = File::open(sandbox.path(LOG))?;
        log.seek(SeekFrom::End(0))?;
        Ok(Self { log: BufReader::new(log), unfinished_line: Vec::new() })
    }

    /// The writes since the last call.
    pub fn take(&mut self) -> Result<Vec<Write>> {
        let mut writes = Vec::new();
        while self.log.read_until(b'\n', &mut self.unfinished_line)? > 0 && self.unfinished_line.ends_with(b"\n") {
            let entry: Value = serde_json::from_slice(&std::mem::take(&mut self.unfinished_line))?;
            let object = |field| text(&entry, &format!("/objectRef/{field}")).to_owned();
            writes.push(Write {
                account: text(&entry, "/user/username").rsplit(':').next().unwrap_or_default().into(),
                verb: text(&entry, "/verb").into(),
                resource: format!("{}/{}", object("resource"), object("subresource")).trim_end_matches('/').into(),
                namespace: object("namespace"),
                name: object("name"),
                status: entry.pointer("/responseStatus/code").and_then(Value::as_u64).unwrap_or_default(),
            });
        }
        Ok(writes)
    }
}

impl fmt::Display for Write {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        let Write { account, verb, resource, namespace, name, status } = self;
        write!(formatter, "{account}: {verb} {resource} {namespace}/{name}: {status}")
    }
}
