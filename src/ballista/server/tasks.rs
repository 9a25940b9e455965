//! Ends an executor's tasks, and removes their files, when their job or the executor has ended.
//!
//! The scheduler's own orders to do so miss a task that is on its way or waits for a thread, and
//! a file that is written a moment later. So the executor asks whether each job still runs.

use std::collections::HashMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::GetJobStatusParams;
use ballista_core::serde::protobuf::job_status::Status;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::sleep;

use crate::ballista::url::SchedulerClient;

const ASK_INTERVAL: Duration = Duration::from_secs(1);
const REMOVE_INTERVAL: Duration = Duration::from_millis(20);

/// Whatever may still write a task's files holds one.
#[derive(Debug, Clone)]
pub(super) struct Permit {
    job_is_over: watch::Receiver<bool>,
    is_stopping: watch::Receiver<bool>,
}

impl Permit {
    pub(super) async fn revoked(mut self) {
        tokio::select! {
            _ = self.job_is_over.wait_for(|is_over| *is_over) => {}
            _ = self.is_stopping.wait_for(|is_stopping| *is_stopping) => {}
        }
    }
}

#[derive(Debug)]
pub(super) struct Tasks {
    scheduler: SchedulerClient,
    /// Holds a directory for each job.
    directory: PathBuf,
    /// Not the tasks' own, whose threads may all be busy.
    runtime: Handle,
    jobs: Mutex<HashMap<JobId, watch::Sender<bool>>>,
    is_stopping: watch::Sender<bool>,
}

impl Tasks {
    pub(super) fn new(scheduler: SchedulerClient, directory: PathBuf, runtime: Handle) -> Self {
        Self {
            scheduler,
            directory,
            runtime,
            jobs: Mutex::default(),
            is_stopping: watch::Sender::new(false),
        }
    }

    pub(super) fn permit(self: &Arc<Self>, job: &JobId) -> Permit {
        let mut jobs = self.jobs.lock();
        let is_over = jobs.entry(job.clone()).or_insert_with(|| {
            let is_over = watch::Sender::new(false);
            (self.runtime).spawn(self.clone().follow(job.clone(), is_over.clone()));
            is_over
        });
        Permit {
            job_is_over: is_over.subscribe(),
            is_stopping: self.is_stopping.subscribe(),
        }
    }

    /// Ends every task, and removes `directory` once none can make it again.
    pub(super) async fn stop(&self, directory: &Path) {
        revoke_and_remove(&self.is_stopping, directory).await;
    }

    async fn follow(self: Arc<Self>, job: JobId, is_over: watch::Sender<bool>) {
        let files = self.directory.join(job.as_str());
        loop {
            sleep(ASK_INTERVAL).await;
            let request = GetJobStatusParams {
                job_id: job.clone().into(),
            };
            let Ok(reply) = self.scheduler.clone().get_job_status(request).await else {
                continue;
            };
            match reply.into_inner().status.and_then(|job| job.status) {
                Some(Status::Queued(_) | Status::Running(_)) => continue,
                Some(Status::Failed(_)) => revoke_and_remove(&is_over, &files).await,
                // A client may be reading the files, even of a job that the scheduler has forgotten.
                Some(Status::Successful(_)) | None => drop(is_over.send_replace(true)),
            }
            // A task that comes later still finds its permit revoked.
            self.jobs.lock().remove(&job);
            return;
        }
    }
}

async fn revoke_and_remove(permits: &watch::Sender<bool>, directory: &Path) {
    permits.send_replace(true);
    loop {
        let were_returned = permits.is_closed();
        match tokio::fs::remove_dir_all(directory).await {
            Err(error) if error.kind() == ErrorKind::DirectoryNotEmpty => {}
            Err(error) if error.kind() != ErrorKind::NotFound => {
                return tracing::warn!("cannot remove {}: {error}", directory.display());
            }
            _ if were_returned => return,
            _ => {}
        }
        sleep(REMOVE_INTERVAL).await;
    }
}
