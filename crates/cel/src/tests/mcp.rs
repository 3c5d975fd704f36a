//! The `mcp` library.

use super::{no_answers, outcome};
use crate::{Dialect, Env, Expect};

const CALL: &str = r#"mcp.Parse('{"id": 1, "method": "tools/call", "params": {"name": "shell",
    "arguments": {"command": "ls", "count": 2, "dry": "true", "ports": [80, "443", null]}}}')"#;

#[test]
fn a_request_gives_its_method_and_arguments() {
    for (expression, expected) in [
        ("$.Method == mcp.ToolsCallMethod && $.ToolCall.Name == 'shell' && $.PromptGet == null", "true"),
        ("$.GetStringArgument('command', '') == 'ls' && $.GetStringArgument('count', 'none') == 'none'", "true"),
        ("$.GetIntArgument('count', 0) + $.GetIntArgument('absent', 5)", "7"),
        ("$.GetBoolArgument('dry', false) && $.GetFloatArgument('count', 0.0) == 2.0", "true"),
        ("$.GetIntSliceArgument('ports', []) + $.GetIntSliceArgument('command', [1])", "[80,443,1]"),
        ("mcp.Parse('[').Method", "error: failed to parse the MCP request: it is no JSON object with a method"),
    ] {
        let source = expression.replace('$', &CALL.replace('\n', ""));
        assert_eq!(outcome(Env::new(Dialect::Authorizing), &no_answers(), Expect::Any, &source), expected);
    }
}
