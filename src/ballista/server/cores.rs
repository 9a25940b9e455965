//! Deals tasks to the executors' free cores, which it counts anew each time.
//!
//! Ballista keeps a running count, and never gets back the cores of a stage that it has given up.
//! After one lost executor, the others could thus stay idle for good.

use std::collections::HashMap;
use std::fmt;
use std::sync::Arc;

use async_trait::async_trait;
use ballista_core::JobId;
use ballista_core::error::BallistaError;
use ballista_core::serde::protobuf::AvailableVcores;
use ballista_core::serde::scheduler::ExecutorData;
use ballista_scheduler::cluster::memory::InMemoryClusterState;
use ballista_scheduler::cluster::{BoundTask, ClusterState, DistributionPolicy};
use ballista_scheduler::config::TaskDistributionPolicy;
use ballista_scheduler::state::task_manager::JobInfoCache;
use datafusion::error::Result;
use tokio::sync::mpsc;

use super::audit;

pub(super) struct CountedCores {
    pub(super) executors: Arc<InMemoryClusterState>,
    pub(super) cancel: mpsc::UnboundedSender<JobId>,
}

#[async_trait]
impl DistributionPolicy for CountedCores {
    async fn bind_tasks(
        &self,
        alive: Vec<&mut AvailableVcores>,
        jobs: Arc<HashMap<JobId, JobInfoCache>>,
    ) -> Result<Vec<BoundTask>> {
        let (mut sound_jobs, mut busy) = (HashMap::new(), HashMap::<String, u32>::new());
        for (id, job) in jobs.iter() {
            let graph = job.execution_graph.read().await;
            if audit::has_restarted_a_reader(&graph) {
                let _ = self.cancel.send(id.clone());
                continue;
            }
            for task in graph.running_tasks() {
                let cores = graph.task_vcores(task.stage_id, task.task_id);
                *busy.entry(task.executor_id).or_default() += cores.unwrap_or(0);
            }
            sound_jobs.insert(id.clone(), job.clone());
        }
        // Ballista's way of dealing is private, except through a cluster of its own.
        let free = InMemoryClusterState::default();
        for counted in alive {
            // With none, the executor would not be offered again.
            counted.vcores = 1;
            let id = &counted.executor_id;
            let Ok(executor) = self.executors.get_executor_metadata(id).await else {
                continue;
            };
            let total_vcores = executor.specification.vcores;
            let cores = ExecutorData {
                executor_id: id.clone(),
                total_vcores,
                available_vcores: total_vcores.saturating_sub(*busy.get(id).unwrap_or(&0)),
            };
            let registered = free.register_executor(executor, cores).await;
            registered.map_err(BallistaError::into_datafusion)?;
        }
        free.bind_schedulable_tasks(TaskDistributionPolicy::RoundRobin, sound_jobs.into(), None)
            .await
            .map_err(BallistaError::into_datafusion)
    }

    fn name(&self) -> &str {
        "CountedCores"
    }
}

impl fmt::Debug for CountedCores {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}
