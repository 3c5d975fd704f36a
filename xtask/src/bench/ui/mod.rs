//! `cargo xtask bench ui`: runs two viewers, one with a tenth of the other's results, and asks both for every page.

mod cluster;

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Binaries, Daemon, Sandbox, build, free_port};
use serde_json::json;

const MOST_MEBIBYTES: f64 = 150.0;
const MOST_GROWTH: f64 = 3.0;
const ROUNDS: usize = 101;
/// A debug build on a busy machine needs minutes.
const LONGEST_START: Duration = Duration::from_mins(60);

const PAGES: [&str; 20] = [
    "/",
    "/results",
    "/results?page=1000000",
    "/results?status=fail&severity=high&kind=Deployment",
    "/results?namespace=team-7",
    "/results?exception=kyverno%2Flegacy-3",
    "/results?q=storefront-123-",
    "/results?q=storefront",
    "/results?q=storefront&status=error",
    "/results?q=policy-1",
    "/results?q=nothing",
    "/policies",
    "/policy?source=kyverno&policy=policy-3",
    "/namespaces",
    "/namespace?namespace=team-7",
    "/enforce",
    "/enforce?source=kyverno&policy=policy-3",
    "/enforce?source=kyverno&policy=policy-3&page=2",
    "/exceptions",
    "/blocked",
];

struct Viewer {
    daemon: Daemon,
    port: u16,
}

pub(super) fn run(binaries: &Binaries, resources: usize) -> Result<()> {
    let sandbox = Sandbox::new()?;
    let binary = build(&sandbox, binaries, &["ephor-ui"])?.remove("ephor-ui").context("ephor-ui was not built")?;
    let (small, large) =
        (Viewer::start(&sandbox, &binary, resources / 10)?, Viewer::start(&sandbox, &binary, resources)?);
    // The failure is one that both have.
    let failures = get(&mut small.connect()?, "/results?status=fail")?;
    let linked = [link(&failures, "/resource?")?, link(&failures, "/exempt?")?];

    println!("\nThe median of {ROUNDS} requests, in milliseconds.\n\n{:<56}A tenth      All   Ratio", "Page");
    let (mut misses, mut connections) = (Vec::new(), [small.connect()?, large.connect()?]);
    for page in PAGES.into_iter().chain(linked.iter().map(String::as_str)) {
        let [few, many] = medians(&mut connections, page)?;
        println!("{page:<56.54}{few:>7.2}{many:>9.2}{:>8.2}", many / few);
        misses.extend((many / few > MOST_GROWTH).then(|| format!("{page} costs {:.1} times as much", many / few)));
    }
    println!("\nPeak memory: {:.0} MiB", large.mebibytes()?);
    let started = Instant::now();
    let (rows, results) = (large.lines_of("/results?format=csv")? - 1, resources / 5 * 5 * cluster::POLICIES);
    ensure!(rows == results, "the export has {rows} of {results} results");
    let peak = large.mebibytes()?;
    println!("With an export of all {rows} results, which took {:.1?}: {peak:.0} MiB", started.elapsed());
    misses.extend((peak >= MOST_MEBIBYTES).then(|| format!("it held {peak:.0} MiB")));
    ensure!(misses.is_empty(), "{}", misses.join("; "));
    Ok(())
}

/// The viewers take turns, so that the machine's other work slows both alike.
fn medians(connections: &mut [BufReader<TcpStream>; 2], page: &str) -> Result<[f64; 2]> {
    let mut times = [Vec::new(), Vec::new()];
    for _ in 0..ROUNDS {
        for (connection, times) in connections.iter_mut().zip(&mut times) {
            let started = Instant::now();
            get(connection, page)?;
            times.push(started.elapsed());
        }
    }
    Ok(times.map(|mut times| times.select_nth_unstable(ROUNDS / 2).1.as_secs_f64() * 1000.0))
}

fn link(page: &str, start: &str) -> Result<String> {
    let link = page.split('"').find(|part| part.starts_with(start));
    Ok(link.with_context(|| format!("the page has no link to {start}"))?.replace("&amp;", "&"))
}

/// Fails unless the status is 200.
fn get(connection: &mut BufReader<TcpStream>, page: &str) -> Result<String> {
    connection.get_mut().write_all(format!("GET {page} HTTP/1.1\r\nhost: localhost\r\n\r\n").as_bytes())?;
    let head = head(connection, page)?;
    let length = head.iter().find_map(|line| line.strip_prefix("content-length: ")).context("no length")?;
    Ok(io::read_to_string(connection.take(length.parse()?))?)
}

fn head(connection: &mut BufReader<TcpStream>, page: &str) -> Result<Vec<String>> {
    let head: Vec<_> = connection.lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    ensure!(head.first().is_some_and(|line| line.ends_with("200 OK")), "{page} answered {:?}", head.first());
    Ok(head)
}

impl Viewer {
    fn start(sandbox: &Sandbox, binary: &Path, resources: usize) -> Result<Self> {
        let server = format!("http://127.0.0.1:{}", cluster::serve(resources)?);
        let kubeconfig = json!({
            "current-context": "bench",
            "contexts": [{"name": "bench", "context": {"cluster": "bench"}}],
            "clusters": [{"name": "bench", "cluster": {"server": server}}],
        });
        let (name, port, mut command) = (format!("viewer-{resources}"), free_port()?, Command::new(binary));
        command.env_clear().args(["--host=127.0.0.1", &format!("--port={port}"), "--kubeconfig"]);
        command.arg(sandbox.write(&name, &kubeconfig.to_string())?);
        let (mut viewer, started) = (Viewer { daemon: sandbox.start(&name, &mut command)?, port }, Instant::now());
        while viewer.connect().and_then(|mut connection| get(&mut connection, "/ready")).is_err() {
            viewer.daemon.check_running()?;
            ensure!(started.elapsed() < LONGEST_START, "the viewer did not get ready");
            std::thread::sleep(Duration::from_millis(100));
        }
        let (results, elapsed, held) = (resources * cluster::POLICIES, started.elapsed(), viewer.mebibytes()?);
        println!("{results} results on {resources} resources: ready in {elapsed:.1?}, with {held:.0} MiB");
        Ok(viewer)
    }

    fn connect(&self) -> Result<BufReader<TcpStream>> {
        Ok(BufReader::new(TcpStream::connect((Ipv4Addr::LOCALHOST, self.port))?))
    }

    fn lines_of(&self, file: &str) -> Result<usize> {
        let mut connection = self.connect()?;
        // In this version the body comes plain, and ends with the connection.
        connection.get_mut().write_all(format!("GET {file} HTTP/1.0\r\n\r\n").as_bytes())?;
        head(&mut connection, file)?;
        Ok(connection.lines().try_fold(0, |lines, line| line.map(|_| lines + 1))?)
    }

    fn mebibytes(&self) -> Result<f64> {
        Ok(self.daemon.peak_memory()? as f64 / super::MEBIBYTE)
    }
}
