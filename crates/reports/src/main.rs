//! The reports controller: keeps one report for each object that a policy matches.
//!
//! The [`planner`] decides which types to watch. Their objects, the existing reports and the results that only admission
//! can know all flow to the [`worker`] that owns the object's UID, so nothing about one report ever runs concurrently.
//! A worker keeps digests and not objects, and writes only a report that differs.

mod backlog;
mod controller;
mod dependencies;
mod ephemeral;
mod events;
mod feeds;
mod flags;
mod pending;
mod plan;
mod planner;
mod results;
mod scan;
mod served;
mod store;
mod work;
mod worker;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let flags: flags::Flags = ephor_runtime::flags::parse(flags::INERT);
    ephor_runtime::run(&flags.process.clone(), async |process| controller::run(process, flags).await)
}
