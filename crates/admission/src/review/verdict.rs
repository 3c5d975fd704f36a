//! The answer to a review, in Kyverno's words.

use ephor_formats::text::printable;
use ephor_runtime::server::Reply;
use k8s_openapi::ByteString;
use serde_json::json;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Verdict {
    denials: Vec<String>,
    warnings: Vec<String>,
    /// A JSON patch.
    pub(super) patch: Option<String>,
}

impl Verdict {
    pub(super) fn denial(message: impl Into<String>) -> Self {
        Verdict { denials: vec![message.into()], ..Verdict::default() }
    }

    pub(super) fn allows(&self) -> bool {
        self.denials.is_empty()
    }

    /// A warning travels in a header, and the API server drops one that has a control character.
    pub(super) fn warn(&mut self, message: &str) {
        self.warnings.push(printable(message.trim_end()));
    }

    pub(super) fn deny(&mut self, message: String) {
        self.denials.push(message);
    }

    pub(super) fn reply(&self, uid: &str) -> Reply {
        let mut body = String::with_capacity(192);
        body.push_str(r#"{"apiVersion":"admission.k8s.io/v1","kind":"AdmissionReview","response":{"uid":"#);
        body.push_str(&json!(uid).to_string());
        if !self.warnings.is_empty() {
            body.extend([r#","warnings":"#, &json!(self.warnings).to_string()]);
        }
        if let Some(patch) = &self.patch {
            let patch = json!(ByteString(patch.as_bytes().into())).to_string();
            body.extend([r#","patchType":"JSONPatch","patch":"#, &patch]);
        }
        if self.allows() {
            body.push_str(r#","allowed":true}}"#);
        } else {
            let status = json!({"status": "Failure", "message": self.denials.join("; ")});
            body.extend([r#","allowed":false,"status":"#, &status.to_string(), "}}"]);
        }
        Reply::json(body.into_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn text_from_a_request_stays_text_in_the_reply() {
        let response =
            |verdict: &Verdict| serde_json::from_slice::<Value>(&verdict.reply("\"}").body).unwrap()["response"].take();
        assert_eq!(response(&Verdict::default()), json!({"uid": "\"}", "allowed": true}));
        let mut verdict = Verdict::denial("a\"\n");
        verdict.warn("b\nc\n");
        let status = json!({"status": "Failure", "message": "a\"\n"});
        assert_eq!(response(&verdict), json!({"uid": "\"}", "allowed": false, "status": status, "warnings": ["b c"]}));
    }
}
