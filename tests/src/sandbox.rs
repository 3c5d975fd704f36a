//! A temporary folder and a group of processes that cannot outlive their owner.
//!
//! A janitor process waits on a pipe from the owner. The pipe closes however the owner ends, even by SIGKILL, and the
//! janitor then kills the group and removes the folder. So nothing here handles a signal or relies on unwinding.

use std::fs::{self, File, Permissions};
use std::net::{Ipv4Addr, TcpListener};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};

use crate::wait::eventually;

/// A process that was just killed may still finish a write, hence the second try.
const JANITOR: &str = r#"read -r _; kill -s KILL -- "-$1"; rm -rf -- "$2" || { sleep 1; rm -rf -- "$2"; }"#;
const LOG_LINES: usize = 60;
const CLOCK_TICK: Duration = Duration::from_millis(10);

pub struct Sandbox {
    folder: PathBuf,
    /// Leads the process group, so that the group exists while nothing else runs in it.
    leader: Child,
    janitor: Child,
}

/// A running program whose output goes to a file. Dropping it kills it.
pub struct Daemon {
    child: Child,
    log: PathBuf,
}

impl Sandbox {
    pub fn new() -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("ephor-").permissions(Permissions::from_mode(0o700)).tempdir();
        let folder = folder.context("failed to create a temporary folder")?;
        // Each is in a group of its own, where the terminal's Ctrl-C does not reach it.
        let shell = |arguments: &[&str]| {
            let mut shell = Command::new("/bin/sh");
            shell.arg("-c").args(arguments).process_group(0);
            shell.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
            shell
        };
        let leader = shell(&["read -r _"]).spawn().context("failed to run /bin/sh")?;
        let janitor = shell(&[JANITOR, "janitor", &leader.id().to_string()]).arg(folder.path()).spawn()?;
        Ok(Self { folder: folder.keep(), leader, janitor })
    }

    /// Makes `command` end with the sandbox.
    pub fn adopt<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        command.process_group(self.leader.id().cast_signed()).stdin(Stdio::null())
    }

    /// Runs `command` to its end, and returns what it printed. Its errors go to the terminal.
    pub fn output(&self, command: &mut Command) -> Result<String> {
        let name = command.get_program().display().to_string();
        let output = self.adopt(command).stderr(Stdio::inherit()).output();
        let output = output.with_context(|| format!("failed to run {name}"))?;
        if !output.status.success() {
            bail!("{name} failed with {}", output.status);
        }
        Ok(String::from_utf8(output.stdout)?)
    }

    /// Starts `command`, which adds its output to the log called `name`.
    pub fn start(&self, name: &str, command: &mut Command) -> Result<Daemon> {
        let log = self.log(name);
        let file = File::options().create(true).append(true).open(&log)?;
        let child = self.adopt(command).stdout(file.try_clone()?).stderr(file).spawn();
        Ok(Daemon { child: child.with_context(|| format!("failed to start {name}"))?, log })
    }

    pub(crate) fn log(&self, name: &str) -> PathBuf {
        self.path(&format!("{name}.log"))
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder.join(name)
    }

    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf> {
        let path = self.path(name);
        fs::write(&path, text).with_context(|| format!("failed to write {}", path.display()))?;
        Ok(path)
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        // Waiting closes the pipe first.
        let _ = self.janitor.wait();
        let _ = self.leader.wait();
    }
}

impl Daemon {
    /// The most memory that the process has had resident, in bytes. Only Linux tells.
    pub fn peak_memory(&self) -> Result<u64> {
        self.memory("VmHWM:")
    }

    /// The resident bytes that are backed by no file.
    pub(crate) fn held_memory(&self) -> Result<u64> {
        self.memory("RssAnon:")
    }

    /// The processor time of all its threads so far. Only Linux tells.
    pub fn cpu_time(&self) -> Result<Duration> {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.child.id()))?;
        let fields = stat.rsplit(')').next().unwrap_or_default().split_whitespace();
        Ok(CLOCK_TICK * fields.skip(11).take(2).map(str::parse::<u32>).sum::<Result<u32, _>>()?)
    }

    fn memory(&self, field: &str) -> Result<u64> {
        let path = format!("/proc/{}/status", self.child.id());
        let status = fs::read_to_string(&path).with_context(|| format!("failed to read {path}"))?;
        let kibibytes = status.lines().find_map(|line| line.strip_prefix(field)?.strip_suffix("kB"));
        Ok(kibibytes.context("the process has ended")?.trim().parse::<u64>()? * 1024)
    }

    /// Fails, with the end of its log, if the program has exited.
    pub fn check_running(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the process ended with {status}\n{}", end_of_log(&self.log)),
            None => Ok(()),
        }
    }

    /// Sends SIGTERM.
    pub(crate) fn terminate(&mut self) -> Result<()> {
        self.check_running()?;
        self.signal(Signal::TERM)
    }

    pub(crate) fn wait(&mut self) -> Result<ExitStatus> {
        eventually("the process to exit", || self.child.try_wait()?.context("it still runs"))
    }

    pub(crate) fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill_process(Pid::from_child(&self.child), signal)?)
    }

    pub(crate) fn kill(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
    }
}

pub(crate) fn end_of_log(path: &Path) -> String {
    let text = fs::read_to_string(path).unwrap_or_else(|error| error.to_string());
    let lines: Vec<_> = text.lines().skip(text.lines().count().saturating_sub(LOG_LINES)).collect();
    format!("--- {}\n{}", path.display(), lines.join("\n"))
}

/// A free loopback port, and never the same one twice: its user may not have bound it yet, or may be restarting.
pub fn free_port() -> Result<u16> {
    static GIVEN: Mutex<Vec<u16>> = Mutex::new(Vec::new());
    let mut given = GIVEN.lock();
    loop {
        let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("found no free port")?.local_addr()?.port();
        if !given.contains(&port) {
            given.push(port);
            return Ok(port);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_owners_end_removes_processes_and_files_without_any_drop() {
        let mut sandbox = Sandbox::new().unwrap();
        let mut daemon = sandbox.start("sleep", Command::new("sleep").arg("600")).unwrap();
        daemon.check_running().unwrap();

        // Closed pipes are all that a killed owner leaves.
        drop((sandbox.leader.stdin.take(), sandbox.janitor.stdin.take()));
        sandbox.janitor.wait().unwrap();
        assert_eq!(daemon.child.wait().unwrap().to_string(), "signal: 9 (SIGKILL)");
        assert!(!sandbox.folder.exists());
    }
}
