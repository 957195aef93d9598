//! A Bundle's status.

use api::{BundleDisplay, BundleStatus, PartitionStatus};
use jiff::Timestamp;

use super::Report;
use super::summary::RollUp;
use crate::decide::rollout::Layout;
use crate::id::Id;
use crate::index::Index;

pub(super) fn report(index: &Index, id: &Id, now: Timestamp) -> Option<Report> {
    let entry = index.bundles.get(&id.key).filter(|entry| entry.deploying)?;
    let object = entry.object.as_ref()?;
    // Until this very spec has been planned, the totals describe an older one.
    if entry.failure.is_none() && entry.planned.as_ref()?.digest != entry.digest {
        return None;
    }
    let roll_up = RollUp::of(index, id);
    let mut conditions = object.status.conditions.clone();
    let failure = entry.failure.as_deref().map(|message| ("Stalled", message));
    let state = roll_up.conclude(&mut conditions, failure, now);

    let unplanned = Layout::default();
    let layout = entry.planned.as_ref().map_or(&unplanned, |planned| &planned.layout);
    let partitions = layout.partitions.iter().enumerate().map(|(number, partition)| {
        let tally = index.partition_tally(id, Some(number));
        PartitionStatus {
            name: partition.name.clone(),
            count: partition.seats.len() as i64,
            unavailable: tally.lagging,
            max_unavailable: partition.max_unavailable as i64,
            summary: tally.summary.clone(),
        }
    });
    let partitions: Vec<_> = partitions.collect();
    let status = BundleStatus {
        conditions,
        observed_generation: object.metadata.generation.unwrap_or_default(),
        summary: roll_up.summary(),
        display: BundleDisplay {
            ready_clusters: roll_up.ready_fraction(),
            state: if failure.is_some() { api::State::ErrApplied.to_string() } else { state },
        },
        unavailable: roll_up.tally.unavailable,
        max_unavailable: layout.max_unavailable as i64,
        unavailable_partitions: partitions.iter().filter(|it| it.unavailable > it.max_unavailable).count() as i64,
        max_unavailable_partitions: layout.max_unavailable_partitions as i64,
        partitions,
        resources_sha256_sum: entry.planned.as_ref().map(|planned| planned.content.clone()).unwrap_or_default(),
        ..BundleStatus::default()
    };
    Report::new(&object.metadata, &object.status, &status, &status.conditions)
}
