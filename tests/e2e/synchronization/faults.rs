//! Random changes, while the background controller is killed and cut off.
//!
//! `EPHOR_FAULTS` and `EPHOR_SEED` choose the run. A seed repeats the changes and the faults, though not their timing.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use ephor_e2e::{Cluster, Controller, Network, Story};
use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::model::{Change, Model};
use super::rules::Rule;
use crate::setting;

const TENANTS: usize = 6;
/// A restart may mend what an earlier fault broke, so the cluster is also checked on the way.
const MOST_FAULTS_UNCHECKED: u64 = 6;

#[derive(Clone, Copy, Debug)]
enum Fault {
    KilledBefore,
    KilledAtWork,
    CutOff,
    /// It acts on old knowledge, and learns late what came of its writes.
    RepliesLate,
    /// It never learns what came of its writes.
    RepliesLost,
}

const FAULTS: [Fault; 5] =
    [Fault::KilledBefore, Fault::KilledAtWork, Fault::CutOff, Fault::RepliesLate, Fault::RepliesLost];

#[test]
fn after_random_changes_and_faults_the_cluster_is_as_the_model_says() -> Result<()> {
    let (faults, seed) = (setting("EPHOR_FAULTS", 15)?, setting("EPHOR_SEED", 1)?);
    let cluster = Story::begin()?;
    let (_admission, mut background) = super::start(&cluster, &[])?;
    let (mut model, mut random) = (Model::new(&cluster, TENANTS)?, StdRng::seed_from_u64(seed));
    let mut done = 0;
    while done < faults {
        let round = random.random_range(1..=MOST_FAULTS_UNCHECKED).min(faults - done);
        for number in done + 1..=done + round {
            let fault = FAULTS[random.random_range(..FAULTS.len())];
            let changes: Vec<Change> = (0..random.random_range(1..=4u8)).map(|_| change(&mut random)).collect();
            let pause = Duration::from_millis(1 << random.random_range(0..9u32));
            eprintln!("fault {number}: {fault:?} for {pause:?}, with {changes:?}");
            fault.strike(&cluster, &mut background, || model.make(changes).map(|()| sleep(pause)))?;
        }
        done += round;
        model.settle().with_context(|| format!("seed {seed} failed after {done} faults"))?;
    }
    // A request whose trigger was gone before it was taken up has its five tries, so this is not waited for on the way.
    super::wait_for_empty_queue(&cluster)?;
    model.settle()?;
    eprintln!("{faults} faults; a target that had to stay was found with its UID {} times", model.survivals);
    ensure!(model.survivals > 0, "no target had to stay, so this run shows nothing");
    Ok(())
}

impl Fault {
    fn strike(
        self,
        cluster: &Cluster,
        background: &mut Controller,
        changes: impl FnOnce() -> Result<()>,
    ) -> Result<()> {
        background.wait_until_ready()?;
        match self {
            Fault::KilledBefore => background.kill(),
            Fault::KilledAtWork => {}
            Fault::CutOff => cluster.set_background_network(Network::Down),
            Fault::RepliesLate | Fault::RepliesLost => cluster.set_background_network(Network::OneWay),
        }
        changes()?;
        match self {
            Fault::KilledBefore | Fault::KilledAtWork => background.restart()?,
            Fault::RepliesLost => cluster.set_background_network(Network::Down),
            Fault::CutOff | Fault::RepliesLate => {}
        }
        cluster.set_background_network(Network::Up);
        Ok(())
    }
}

/// What removes targets is rarer than what brings them back, so that there are some to lose.
fn change(random: &mut StdRng) -> Change {
    let (tenant, rule) = (random.random_range(..TENANTS), Rule::ALL[random.random_range(..Rule::ALL.len())]);
    match random.random_range(0..20u8) {
        0..5 => Change::Promote(tenant),
        5 => Change::Unlabel(tenant),
        6 => Change::DeleteTrigger(tenant),
        7..12 => Change::Revise(rule),
        12 => Change::DeleteOrigin(rule),
        13..15 => Change::Touch(rule),
        15..18 => Change::EditTarget(tenant, rule),
        _ => Change::DeleteTarget(tenant, rule),
    }
}
