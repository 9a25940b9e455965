//! Whether a job's result can be trusted, after Ballista has made up for a lost executor.
//!
//! When it starts a stage anew, it still passes on what the first attempt wrote, which repeats rows.
//! And a scan that is redone may give other rows, so nothing that has read the first may remain.

use std::collections::HashSet;
use std::time::Duration;

use ballista_core::serde::protobuf::task_status::Status;
use ballista_core::serde::scheduler::PartitionLocation;
use ballista_scheduler::state::execution_graph::ExecutionGraphBox;
use ballista_scheduler::state::execution_stage::{ExecutionStage, SuccessfulStage};
use futures::future::try_join_all;
use tokio::net::TcpStream;
use tokio::time::timeout;

/// The scheduler does nothing else meanwhile.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(2);

/// Whether a finished job's result may go to its client.
pub(super) async fn is_sound(job: &ExecutionGraphBox) -> bool {
    !has_restarted_a_reader(job) && adds_up(job) && can_be_fetched(job).await
}

/// Whether a stage that reads another has been started twice.
pub(super) fn has_restarted_a_reader(job: &ExecutionGraphBox) -> bool {
    job.stages().values().any(|stage| {
        let (attempt, inputs) = match stage {
            ExecutionStage::UnResolved(stage) => (stage.stage_attempt_num, &stage.inputs),
            ExecutionStage::Resolved(stage) => (stage.stage_attempt_num, &stage.inputs),
            ExecutionStage::Running(stage) => (stage.stage_attempt_num, &stage.inputs),
            ExecutionStage::Successful(stage) => (stage.stage_attempt_num, &stage.inputs),
            ExecutionStage::Failed(_) => return false,
        };
        attempt > 0 && !inputs.is_empty()
    })
}

/// Whether each partition counted once and each file was passed on once.
fn adds_up(job: &ExecutionGraphBox) -> bool {
    let finished = |id: &usize| match job.stages().get(id) {
        Some(ExecutionStage::Successful(stage)) => Some(stage),
        _ => None,
    };
    let is_right = |stage: &SuccessfulStage| {
        let was_read_whole = |reader: &usize| {
            let input = finished(reader).and_then(|reader| reader.inputs.get(&stage.stage_id));
            input.is_some_and(|input| wrote(stage, input.partition_locations.values().flatten()))
        };
        stage.output_links.iter().all(was_read_whole)
            && (!stage.output_links.is_empty() || wrote(stage, &job.output_locations()))
    };
    (job.stages().keys()).all(|id| finished(id).is_some_and(is_right))
}

/// Whether `files` are exactly those of tasks that together ran each partition once.
fn wrote<'a>(
    stage: &SuccessfulStage,
    files: impl IntoIterator<Item = &'a PartitionLocation>,
) -> bool {
    let (mut partitions, mut written) = (Vec::<usize>::new(), Vec::new());
    for task in &stage.task_infos {
        if let Status::Successful(success) = &task.task_status {
            partitions.extend(&task.global_input_partition_ids);
            let files = success.partitions.iter();
            written.extend(files.map(|file| (task.task_id, file.partition_id as usize)));
        }
    }
    let name = |file: &PartitionLocation| (file.map_partition_id, file.partition_id.partition_id);
    let mut passed_on = Vec::from_iter(files.into_iter().map(name));
    partitions.sort_unstable();
    written.sort_unstable();
    passed_on.sort_unstable();
    partitions.into_iter().eq(0..stage.partitions) && written == passed_on
}

/// An executor that holds a part of the result may have died too recently to be missed.
async fn can_be_fetched(job: &ExecutionGraphBox) -> bool {
    let holders = job.output_locations().into_iter();
    let holders = holders.map(|file| {
        format!(
            "{}:{}",
            file.executor_meta.host, file.executor_meta.grpc_port
        )
    });
    let calls = HashSet::<String>::from_iter(holders).into_iter();
    let calls = try_join_all(calls.map(TcpStream::connect));
    matches!(timeout(CONNECT_TIMEOUT, calls).await, Ok(Ok(_)))
}
