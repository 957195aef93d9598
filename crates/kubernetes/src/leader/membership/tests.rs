//! Members on a model of an API server, whose answers are lost or late, and which come, go and are killed at random.

use rand::rngs::StdRng;
use rand::seq::IteratorRandom;
use rand::{RngExt, SeedableRng};

use super::super::{RENEW, STEP_DOWN};
use super::*;

struct Process {
    membership: Membership,
    own: Own,
    renewed: Instant,
    /// A list that it has got and not acted on yet.
    listing: Option<Listing>,
}

/// A write that holds only while the Lease is at this version.
struct Write {
    name: String,
    version: Option<String>,
    claims: Slots,
}

struct Simulation {
    random: StdRng,
    now: Instant,
    layout: Layout,
    leader: String,
    leases: BTreeMap<String, Entry>,
    processes: BTreeMap<String, Process>,
    /// Writes that their senders have given up.
    late: Vec<Write>,
    counter: u64,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let (leader, leases, processes, late, counter) = Default::default();
        let (random, layout) = (StdRng::seed_from_u64(seed), Layout { pools: 1, ..Layout::default() });
        Self { random, now: Instant::now(), layout, leader, leases, processes, late, counter }
    }

    fn start(&mut self) {
        self.counter += 1;
        let name = format!("{}-{}", self.random.random::<u8>(), self.counter);
        let (membership, own) = (Membership::new(&name, &name), Own::default());
        self.processes.insert(name, Process { membership, own, renewed: self.now, listing: None });
    }

    fn write(&mut self, Write { name, version, claims }: Write) -> bool {
        let holds = self.leases.get(&name).map(|entry| &entry.version) == version.as_ref();
        if holds {
            self.counter += 1;
            self.leases.insert(name.clone(), Entry { version: self.counter.to_string(), identity: name, claims });
        }
        holds
    }

    /// Has a member list the Leases, or act on the list that it has.
    fn step(&mut self, name: &str, faults: f64) {
        let (now, process) = (self.now, self.processes.get_mut(name).unwrap());
        let Some(listing) = process.listing.take() else {
            let (leader, members) = (self.leader.clone(), self.leases.clone());
            process.listing = Some(Listing { asked: now, answered: now, leader, members });
            return;
        };
        let own = &mut process.own;
        own.draining.retain(|_| self.random.random_bool(faults));
        let Decision { serve, claim, expired } = process.membership.decide(&listing, &self.layout, own);
        own.draining.extend(&own.serving - &serve);
        own.serving = serve;
        self.leases.retain(|name, entry| !expired.contains(&(name.clone(), entry.version.clone())));
        if own.written.as_ref() == Some(&claim) && now < process.renewed + RENEW {
            return;
        }
        own.written = None;
        let version = listing.members.get(name).map(|entry| entry.version.clone());
        let write = Write { name: name.into(), version, claims: claim.clone() };
        if self.random.random_bool(faults) {
            self.late.push(write);
        } else if self.write(write) {
            let process = self.processes.get_mut(name).unwrap();
            (process.own.written, process.renewed) = (Some(claim), now);
        }
    }

    fn pass(&mut self, time: Duration) {
        self.now += time;
        self.processes.retain(|_, process| self.now < process.renewed + STEP_DOWN);
        if !self.processes.contains_key(&self.leader) {
            self.leader = self.processes.keys().find(|it| self.leases.contains_key(*it)).cloned().unwrap_or_default();
        }
        let mut at_work = Slots::new();
        for slot in self.processes.values().flat_map(|it| it.own.serving.iter().chain(&it.own.draining)) {
            assert!(at_work.insert(*slot), "slot {slot} is served twice");
        }
    }

    /// Lets every member act once a second, and gives how many slots each serves in the end.
    fn run_calmly(&mut self, seconds: u64) -> Vec<usize> {
        for _ in 0..seconds {
            let names = Vec::from_iter(self.processes.keys().cloned());
            // A member that has written lists again at once.
            names.iter().cycle().take(4 * names.len()).for_each(|name| self.step(name, 0.0));
            self.pass(Duration::from_secs(1));
        }
        let mut counts = Vec::from_iter(self.processes.values().map(|it| it.own.serving.len()));
        counts.sort();
        counts
    }
}

#[test]
fn no_slot_is_ever_served_twice_and_in_the_end_all_are_served_evenly() {
    for seed in 0..20 {
        let mut it = Simulation::new(seed);
        for _ in 0..600 {
            let name = it.processes.keys().choose(&mut it.random).cloned();
            match (it.random.random_range(0..100), name) {
                (0..2, _) | (_, None) => it.start(),
                (2, Some(name)) => _ = it.processes.remove(&name),
                (3..12, _) => _ = it.late.pop().map(|write| it.write(write)),
                (_, Some(name)) => it.step(&name, 0.2),
            }
            it.pass(Duration::from_millis(100));
        }
        it.start();
        let counts = it.run_calmly(20);
        assert_eq!(counts.iter().sum::<usize>(), 128, "seed {seed}: {counts:?}");
        assert!(counts[counts.len() - 1] - counts[0] <= 1, "seed {seed}: {counts:?}");
        assert_eq!(it.leases.len(), counts.len(), "seed {seed}");
    }
}

#[test]
fn a_killed_members_slots_wait_for_its_lease_to_run_out_even_if_that_is_deleted() {
    for deletes in [false, true] {
        let mut it = Simulation::new(0);
        (0..2).for_each(|_| it.start());
        assert_eq!(it.run_calmly(5), [64, 64]);
        let (killed, _) = it.processes.pop_last().unwrap();
        it.leases.retain(|name, _| !deletes || *name != killed);
        assert_eq!(it.run_calmly(9), [64]);
        assert_eq!(it.run_calmly(6), [128]);
    }
}

#[test]
fn nothing_is_served_under_a_leader_that_is_no_member() {
    let mut it = Simulation::new(0);
    it.start();
    assert_eq!(it.run_calmly(3), [128]);
    let process = it.processes.values_mut().next().unwrap();
    let mut served_under = |leader: &str, own: &Own| {
        let listing = Listing { asked: it.now, answered: it.now, leader: leader.into(), members: it.leases.clone() };
        process.membership.decide(&listing, &it.layout, own).serve.len()
    };
    assert_eq!([served_under("", &process.own), served_under("stranger", &process.own)], [128, 0]);
    assert_eq!(served_under("", &Own { written: process.own.written.clone(), ..Own::default() }), 0);
}
