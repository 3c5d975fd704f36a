//! `ephor jp`: tries JMESPath expressions in Kyverno's dialect.

use std::io::Write;
use std::path::{Path, PathBuf};

use anyhow::{Result, anyhow, bail, ensure};
use clap::Subcommand;
use ephor_jmespath::{Env, Query, functions};
use ephor_json::{Arena, Document, Json};
use ephor_lookup::{Answers, Failure};

use crate::input::{STDIN, Source, Syntax};
use crate::terminal;

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Evaluate expressions on a JSON or YAML document
    Query {
        /// Expressions; without any, one is read from standard input
        expressions: Vec<String>,
        /// The document; without it, standard input is read
        #[arg(short, long, value_name = "FILE")]
        input: Option<PathBuf>,
        /// Files that each hold an expression
        #[arg(short, long = "query", value_name = "FILE", value_delimiter = ',')]
        queries: Vec<PathBuf>,
        /// Print each result on one line
        #[arg(short, long)]
        compact: bool,
        /// Print a string without quotes
        #[arg(short, long)]
        unquoted: bool,
    },
    /// Describe functions
    Function {
        /// The functions; without any, all
        names: Vec<String>,
    },
    /// Print the syntax tree of expressions
    Parse {
        /// Expressions; without any, one is read from standard input
        expressions: Vec<String>,
        /// Files that each hold an expression
        #[arg(short, long = "file", value_name = "FILE", value_delimiter = ',')]
        files: Vec<PathBuf>,
    },
}

pub(crate) fn run(command: Command, out: &mut impl Write) -> Result<()> {
    match command {
        Command::Query { expressions, input, queries, compact, unquoted } => {
            let has_query = !expressions.is_empty() || !queries.is_empty();
            ensure!(has_query || input.is_some(), "at least one query or input object is required");
            let expressions = gather(expressions, &queries)?;
            let input = input.map_or_else(|| typed("input object"), |path| Source::read(&path))?;
            let document = input.only_document(Syntax::Resource)?;
            for expression in expressions {
                let text = match search(&expression, document.json())?.root() {
                    Json::Str(text) if unquoted => text.to_owned(),
                    value if compact => value.to_string(),
                    value => serde_json::to_string_pretty(&value)?,
                };
                writeln!(out, "# {expression}\n{text}")?;
            }
        }
        Command::Function { names } => {
            let all = functions();
            if let Some(unknown) = names.iter().find(|name| all.iter().all(|function| function.name() != *name)) {
                bail!("there is no function {unknown}; `ephor jp function` lists them all");
            }
            for function in
                all.iter().filter(|function| names.is_empty() || names.iter().any(|name| name == function.name()))
            {
                writeln!(
                    out,
                    "Name: {}\n  Signature: {function}\n  Note:      {}\n",
                    function.name(),
                    function.description()
                )?;
            }
        }
        Command::Parse { expressions, files } => {
            for expression in gather(expressions, &files)? {
                writeln!(out, "# {expression}\n{}", parse(&expression)?.syntax_tree())?;
            }
        }
    }
    Ok(())
}

pub(crate) fn search(expression: &str, value: Json<'_>) -> Result<Document> {
    let (query, arena) = (parse(expression)?, Arena::new());
    let mut answers = Answers::new(jiff::Timestamp::now(), fastrand::u64(..));
    answers.close(Failure::Other("only a policy can look things up".into()));
    let found = query.evaluate(&Env::new(&arena, &answers), &value);
    found.map(Document::from).map_err(|error| anyhow!("failed to evaluate {expression}: {error}"))
}

fn parse(expression: &str) -> Result<Query> {
    Query::parse(expression).map_err(|error| anyhow!("failed to compile {expression}: {error}"))
}

fn gather(mut expressions: Vec<String>, files: &[PathBuf]) -> Result<Vec<String>> {
    for file in files {
        expressions.push(Source::read(file)?.text.trim().into());
    }
    if expressions.is_empty() {
        expressions.push(typed("a jmespath expression")?.text.trim().into());
    }
    Ok(expressions)
}

fn typed(what: &str) -> Result<std::sync::Arc<Source>> {
    if std::io::IsTerminal::is_terminal(&std::io::stdin()) {
        terminal::complain(format_args!("Reading from terminal input.\nEnter {what} and hit Ctrl+D."));
    }
    Source::read(Path::new(STDIN))
}
