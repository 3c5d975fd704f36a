//! Ephor's CEL, held against the API server's ValidatingAdmissionPolicies.
//!
//! `EPHOR_EXPRESSIONS` and `EPHOR_SEED` choose the run.

mod expressions;

use anyhow::{Result, ensure};
use ephor_cel::{Dialect, Env, Evaluation, Expect, Inputs, Stop};
use ephor_e2e::{Objects, Story, eventually, text};
use ephor_json::{Arena, Json};
use ephor_lookup::Answers;
use serde_json::{Value, json};

use self::expressions::Expressions;
use crate::setting;

const BATCH: u64 = 150;
const SHOWN: &str = "no such key: shown ";

#[derive(Debug, PartialEq)]
enum Outcome {
    /// The type and the value, as text.
    Value(String),
    Error(String),
    Refused,
}

impl Outcome {
    fn of(error: &str) -> Self {
        error.strip_prefix(SHOWN).map_or_else(|| Outcome::Error(error.into()), |value| Outcome::Value(value.into()))
    }

    /// The words of an error depend on how cel-go has planned the call, so they are not compared.
    fn agrees_with(&self, other: &Self) -> bool {
        self == other || matches!((self, other), (Outcome::Error(_), Outcome::Error(_)))
    }
}

/// A policy shows nothing but verdicts and errors, so this turns a value into the text of an error.
fn showing(expression: &str) -> String {
    let plain = "type(v) == optional_type ? v.optMap(x, [x]).orValue([]) : v";
    format!("[dyn({expression})].all(v, {{'': true}}['shown %s %s'.format([type(v), {plain}])])")
}

fn config_map(name: &str) -> Value {
    let metadata = json!({"name": name, "finalizers": ["example.com/b", "example.com/a"]});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"word": "aba", "number": "42"}})
}

fn ours(expression: &str) -> Result<Outcome> {
    let env = Env::new(Dialect::Native);
    let Ok(program) = env.compile(&showing(expression), Expect::Bool) else { return Ok(Outcome::Refused) };
    let (arena, answers, variables) = (Arena::new(), Answers::new(jiff::Timestamp::now(), 0), env.into_variables());
    let inputs = Inputs { object: Json::read(&arena, config_map("any"))?, ..Inputs::default() };
    match Evaluation::new(&arena, &answers, &variables, inputs).bool(&program) {
        Err(Stop::Failed(error)) => Ok(Outcome::of(&error.to_string())),
        other => anyhow::bail!("{expression} gave {other:?}"),
    }
}

/// A ConfigMap's name chooses the one validation that runs on it.
fn policy(batch: u64, expressions: &[&str]) -> String {
    let only_on = |(index, expression): (usize, &&str)| json!({"expression": format!("request.name == '{batch}-{index}' ? {} : true", showing(expression))});
    let rule = json!({"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"], "operations": ["CREATE"]});
    let validations: Vec<_> = expressions.iter().enumerate().map(only_on).collect();
    let spec = json!({"matchConstraints": {"resourceRules": [rule]}, "validations": validations});
    native("ValidatingAdmissionPolicy", spec)
}

fn theirs(cluster: &Objects, batch: u64, expressions: &[&str]) -> Result<Vec<Outcome>> {
    let complaints = cluster.dry_run(&policy(batch, expressions))?.body;
    let names = |index| complaints.contains(&format!("spec.validations[{index}].expression"));
    let refused: Vec<bool> = (0..expressions.len()).map(names).collect();
    let accepted = expressions.iter().zip(&refused).map(|(it, is_refused)| if *is_refused { "0" } else { it });
    cluster.apply(&policy(batch, &accepted.collect::<Vec<_>>()))?;
    let ask = |index: usize| {
        let reply = cluster.dry_run(&config_map(&format!("{batch}-{index}")).to_string())?;
        let reply: Value = serde_json::from_str(&reply.body)?;
        let error = text(&reply, "/message").split_once(": true' resulted in error: ");
        error.map(|(_, error)| Outcome::of(error)).ok_or_else(|| anyhow::anyhow!("no error in {reply}"))
    };
    eventually("the policy", || ask(0))?;
    (0..expressions.len()).map(|index| if refused[index] { Ok(Outcome::Refused) } else { ask(index) }).collect()
}

fn native(kind: &str, spec: Value) -> String {
    json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": "opinion"}, "spec": spec}).to_string()
}

#[test]
fn an_expression_gives_the_value_error_or_refusal_that_the_api_server_gives() -> Result<()> {
    let (count, mut source) = (setting("EPHOR_EXPRESSIONS", BATCH)?, Expressions::new(setting("EPHOR_SEED", 1)?));
    let cluster = Story::begin()?;
    let binding = json!({"policyName": "opinion", "validationActions": ["Deny"]});
    cluster.apply(&native("ValidatingAdmissionPolicyBinding", binding))?;
    let ([mut values, mut errors, mut refusals], mut differences) = ([0; 3], Vec::new());
    for batch in 0..count.div_ceil(BATCH) {
        let expressions: Vec<_> = (0..BATCH).map(|_| source.draw()).collect();
        let expressions: Vec<_> = expressions.iter().map(String::as_str).collect();
        for (expression, theirs) in expressions.iter().zip(theirs(&cluster, batch, &expressions)?) {
            *match theirs {
                Outcome::Value(_) => &mut values,
                Outcome::Error(_) => &mut errors,
                Outcome::Refused => &mut refusals,
            } += 1;
            let ours = ours(expression)?;
            if !ours.agrees_with(&theirs) {
                differences.push(format!("{expression}\n    ours {ours:?}, theirs {theirs:?}"));
            }
        }
    }
    eprintln!("{values} values, {errors} errors and {refusals} refusals");
    ensure!(values > count / 3 && errors > 0 && refusals > 0, "the expressions show too little");
    differences.sort_by_key(String::len);
    ensure!(differences.is_empty(), "{} differ:\n{}", differences.len(), differences.join("\n"));
    Ok(())
}
