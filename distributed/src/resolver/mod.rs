//! Learning from a scheduler which cluster this process is in, and which task it is.

mod slurm;

use serde_json::Value;
use tensorweir_core::{Result, error};

use crate::{ClusterSpec, Server, ServerOptions};

/// A cluster, and the task in it that this process is to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ClusterTask {
    cluster: ClusterSpec,
    job: String,
    number: u32,
}

impl ClusterTask {
    /// It fails if the cluster has no such task.
    pub fn new(cluster: ClusterSpec, job: &str, number: u32) -> Result<ClusterTask> {
        cluster.address(job, number)?;
        Ok(ClusterTask { cluster, job: job.to_owned(), number })
    }

    /// Reads the environment variable `TF_CONFIG`, which Kubeflow and others set.
    pub fn from_tf_config() -> Result<ClusterTask> {
        let text = std::env::var("TF_CONFIG").map_err(|cause| error!(FailedPrecondition, "TF_CONFIG: {cause}"))?;
        ClusterTask::from_json(&text).map_err(|error| error.context("TF_CONFIG"))
    }

    /// Reads what `TF_CONFIG` holds: `{"cluster": {"ps": ["host:2222"]}, "task": {"type": "ps", "index": 0}}`.
    pub fn from_json(text: &str) -> Result<ClusterTask> {
        let config: Value =
            serde_json::from_str(text).map_err(|cause| error!(InvalidArgument, "it is not JSON: {cause}"))?;
        let index = &config["task"]["index"];
        let number = index.as_u64().and_then(|number| number.try_into().ok()).or_else(|| index.as_str()?.parse().ok());
        let task = config["task"]["type"].as_str().zip(number.or(index.is_null().then_some(0)));
        let (job, number) =
            task.ok_or_else(|| error!(InvalidArgument, "it needs a task such as {{\"type\": \"ps\", \"index\": 0}}"))?;
        ClusterTask::new(ClusterSpec::from_value(&config["cluster"])?, job, number)
    }

    /// Deals the tasks of the current `srun` step out to jobs, each given with its number of tasks. As in TensorFlow,
    /// the jobs take their turns in alphabetical order, and the tasks of one node listen from `first_port` upwards.
    pub fn from_slurm(jobs: &[(impl AsRef<str>, u32)], first_port: u16) -> Result<ClusterTask> {
        let variable = |name: &str| {
            std::env::var(name).map_err(|cause| error!(FailedPrecondition, "{name}: {cause}; is this inside srun?"))
        };
        slurm::resolve(&variable, jobs.iter().map(|(job, count)| (job.as_ref(), *count)).collect(), first_port)
    }

    /// The whole cluster.
    pub fn cluster(&self) -> &ClusterSpec {
        &self.cluster
    }

    /// This task's job.
    pub fn job(&self) -> &str {
        &self.job
    }

    /// This task's number in its job.
    pub fn number(&self) -> u32 {
        self.number
    }

    /// The task as a device name or filter, such as `/job:worker/task:1`.
    pub fn device(&self) -> String {
        format!("/job:{}/task:{}", self.job, self.number)
    }

    /// Whether it is the first task of the job `chief` or `master`, or of `worker` if there is neither.
    pub fn is_chief(&self) -> bool {
        let leading = ["chief", "master", "worker"].into_iter().find(|job| !self.cluster.tasks(job).is_empty());
        leading == Some(&self.job) && self.number == 0
    }

    /// Starts this task's server.
    pub fn start(&self, options: &ServerOptions) -> Result<Server> {
        Server::start(&self.cluster, &self.job, self.number, options)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tf_config_names_the_task_and_so_the_chief() {
        let read = |jobs: &str, task: &str| {
            ClusterTask::from_json(&format!(
                r#"{{"cluster": {{"worker": ["a:1", "b:1"]{jobs}}}, "task": {task}, "environment": "cloud"}}"#
            ))
        };
        let second = read("", r#"{"type": "worker", "index": "1"}"#).unwrap();
        assert_eq!((second.device(), second.is_chief()), ("/job:worker/task:1".to_owned(), false));
        assert!(read("", r#"{"type": "worker"}"#).unwrap().is_chief());
        assert!(!read(r#", "chief": ["c:1"]"#, r#"{"type": "worker", "index": 0}"#).unwrap().is_chief());
        assert!(read("", r#"{"type": "ps", "index": 0}"#).unwrap_err().message().contains("no \"ps\""));
        assert!(read("", r#"{"type": "worker", "index": -1}"#).unwrap_err().message().contains("needs a task"));
    }
}
