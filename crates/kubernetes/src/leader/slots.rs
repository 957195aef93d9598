//! Divides numbered slots of work evenly between members, and moves as few as it can.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

pub type Slot = u16;
pub(super) type Slots = BTreeSet<Slot>;

/// Each run of this many slots is divided by itself, so that every member gets its part of each sort of work.
pub const POOL: Slot = 128;

/// The slots that there are. Members must come to agree on it, or a slot may be left to nobody.
#[derive(Clone, Default)]
pub struct Layout {
    pub pools: u16,
    /// Pairs of slots that must have the same member.
    pub links: BTreeSet<(Slot, Slot)>,
}

impl Layout {
    pub(super) fn slots(&self) -> std::ops::Range<Slot> {
        0..self.pools * POOL
    }

    /// The slots that go together, by the lowest of each group.
    fn groups(&self) -> BTreeMap<Slot, Slots> {
        let mut groups: BTreeMap<_, _> = self.slots().map(|slot| (slot, Slots::from([slot]))).collect();
        for (one, other) in &self.links {
            let lowest = |slot| groups.range(..=slot).find(|(_, group)| group.contains(&slot)).map(|(it, _)| *it);
            if let Some((one, other)) = lowest(*one).zip(lowest(*other)) {
                let merged = groups.remove(&one.max(other)).unwrap_or_default();
                groups.entry(one.min(other)).or_default().extend(merged);
            }
        }
        groups
    }

    /// What each member should have, given what each claims now. Every member works out the same from the same claims.
    pub(super) fn assign<'a>(&self, claims: &BTreeMap<&'a str, &Slots>) -> BTreeMap<&'a str, Slots> {
        let (groups, mut assigned) = (self.groups(), BTreeMap::<_, Slots>::new());
        for pool in 0..self.pools {
            let pool = groups.range(pool * POOL..(pool + 1) * POOL).map(|(lowest, _)| *lowest).collect();
            for (member, slots) in divide(pool, claims) {
                assigned.entry(member).or_default().extend(slots.iter().filter_map(|it| groups.get(it)).flatten());
            }
        }
        assigned
    }
}

/// Each member keeps what it has, up to its quota, and is then filled up from the rest.
fn divide<'a>(mut free: Slots, claims: &BTreeMap<&'a str, &Slots>) -> Vec<(&'a str, Slots)> {
    let mut members: Vec<_> = claims.iter().map(|(member, claimed)| (*member, &free & claimed)).collect();
    // The odd slots stay with those who have most.
    members.sort_by_key(|(_, slots)| Reverse(slots.len()));
    let (all, count) = (free.len(), members.len());
    let quota = |rank| all / count + usize::from(rank < all % count);
    for (rank, (_, slots)) in members.iter_mut().enumerate() {
        *slots = slots.iter().filter(|slot| free.contains(slot)).take(quota(rank)).copied().collect();
        free.retain(|slot| !slots.contains(slot));
    }
    for (rank, (_, slots)) in members.iter_mut().enumerate() {
        slots.extend(std::iter::from_fn(|| free.pop_first()).take(quota(rank) - slots.len()));
    }
    members
}

#[cfg(test)]
mod tests {
    use super::*;

    type Shares = BTreeMap<&'static str, Slots>;

    fn assign(layout: &Layout, claims: &Shares) -> Shares {
        layout.assign(&claims.iter().map(|(member, slots)| (*member, slots)).collect())
    }

    fn counts(shares: &Shares) -> Vec<[usize; 2]> {
        shares.values().map(|slots| [slots.range(..POOL).count(), slots.range(POOL..).count()]).collect()
    }

    #[test]
    fn a_new_member_takes_only_its_part_and_a_lost_one_moves_only_its_own() {
        let layout = Layout { pools: 2, ..Layout::default() };
        let mut shares = Shares::new();
        for member in ["a", "b", "c"] {
            shares.insert(member, Slots::new());
            let next = assign(&layout, &shares);
            assert!(next.iter().all(|(it, slots)| *it == member || slots.is_subset(&shares[it])));
            shares = next;
        }
        assert_eq!(counts(&shares), [[43, 43], [43, 43], [42, 42]]);
        assert_eq!(assign(&layout, &shares), shares);

        shares.remove("a");
        let next = assign(&layout, &shares);
        assert_eq!(counts(&next), [[64, 64], [64, 64]]);
        assert!(next.iter().all(|(member, slots)| slots.is_superset(&shares[member])));
    }

    #[test]
    fn linked_slots_go_to_one_member() {
        let layout = Layout { pools: 2, links: [(127, 0), (200, 64), (64, 127), (5, 5), (1, 999)].into() };
        let shares = assign(&layout, &["a", "b", "c"].map(|member| (member, Slots::new())).into());
        assert!(shares["a"].is_superset(&[0, 64, 127, 200].into()));
        assert_eq!(shares.values().map(Slots::len).sum::<usize>(), 256);
    }
}
