//! The background controller: generates objects, keeps them synchronized, and mutates existing ones.
//!
//! The unit of work is a [`job`]: one rule on one trigger. Jobs come from UpdateRequests ([`requests`]), from passes over
//! the cluster ([`planner`]) and from watches ([`feeds`], through the [`agenda`]). Every job reads what it needs from the
//! API server, so its cause only says where to look. What must outlast the process is in the [`ledger`].

// Proving that a job is `Send` goes down through the registry client's types.
#![recursion_limit = "256"]

mod address;
mod adoption;
mod agenda;
mod cluster;
mod controller;
mod dry_run;
mod fault;
mod feeds;
mod flags;
mod generate;
mod holds;
mod job;
mod ledger;
mod mutate;
mod occasion;
mod pages;
mod pass;
mod planner;
mod requests;
mod results;
mod rules;

use std::process::ExitCode;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let flags: flags::Flags = ephor_runtime::flags::parse(flags::INERT);
    ephor_runtime::run(&flags.process.clone(), async |process| controller::run(process, flags).await)
}
