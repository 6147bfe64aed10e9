//! The tasks of a cluster and their addresses.

use std::collections::BTreeMap;

use serde_json::Value;
use tensorweir_core::wording::{listing, suggestion};
use tensorweir_core::{DeviceSpec, Result, bail, ensure, error};

/// Jobs such as `ps` and `worker`, each with numbered tasks at addresses such as `10.0.0.7:2222`.
///
/// ```
/// use tensorweir_distributed::ClusterSpec;
///
/// let cluster = ClusterSpec::new().job("ps", ["ps0:2222"]).job("worker", ["w0:2222", "w1:2222"]);
/// assert_eq!(cluster, ClusterSpec::from_json(r#"{"ps": ["ps0:2222"], "worker": ["w0:2222", "w1:2222"]}"#)?);
/// assert_eq!(cluster.address("worker", 1)?, "w1:2222");
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct ClusterSpec(BTreeMap<String, BTreeMap<u32, String>>);

impl ClusterSpec {
    /// A cluster with no job.
    pub fn new() -> ClusterSpec {
        ClusterSpec::default()
    }

    /// Adds a job whose tasks are numbered from 0, in place of any with the same name.
    #[must_use]
    pub fn job(mut self, name: &str, addresses: impl IntoIterator<Item = impl Into<String>>) -> ClusterSpec {
        self.0.insert(name.to_owned(), (0..).zip(addresses.into_iter().map(Into::into)).collect());
        self
    }

    /// Adds one task. A task need know only those that it talks to, so the numbers may have gaps.
    #[must_use]
    pub fn task(mut self, job: &str, number: u32, address: impl Into<String>) -> ClusterSpec {
        self.0.entry(job.to_owned()).or_default().insert(number, address.into());
        self
    }

    /// Reads an object whose keys are jobs, each with a list of addresses or a map from task numbers to them.
    pub fn from_json(text: &str) -> Result<ClusterSpec> {
        let value = serde_json::from_str(text.trim_start_matches('\u{feff}'));
        ClusterSpec::from_value(&value.map_err(|cause| error!(InvalidArgument, "the cluster is not JSON: {cause}"))?)
    }

    pub(crate) fn from_value(value: &Value) -> Result<ClusterSpec> {
        let Some(jobs) = value.as_object() else {
            bail!(InvalidArgument, "a cluster is an object such as {{\"ps\": [\"host:2222\"]}}")
        };
        let mut cluster = ClusterSpec::new();
        for (job, tasks) in jobs {
            let tasks: Vec<(Option<u32>, &Value)> = match tasks {
                Value::Array(addresses) => (0..).map(Some).zip(addresses).collect(),
                Value::Object(addresses) => addresses.iter().map(|(number, at)| (number.parse().ok(), at)).collect(),
                _ => bail!(InvalidArgument, "job {job:?} must be a list of addresses, not {tasks}"),
            };
            for (number, address) in tasks {
                let (Some(number), Some(address)) = (number, address.as_str()) else {
                    bail!(
                        InvalidArgument,
                        "job {job:?} must have numbered tasks with addresses as strings, not {address}"
                    )
                };
                cluster = cluster.task(job, number, address.trim());
            }
        }
        cluster.task_names()?;
        Ok(cluster)
    }

    /// The form that [`from_json`](ClusterSpec::from_json) reads.
    pub fn to_json(&self) -> String {
        let job = |(name, tasks): (&String, &BTreeMap<u32, String>)| {
            let is_dense = tasks.keys().copied().eq(0..tasks.len() as u32);
            let by_number = || tasks.iter().map(|(number, address)| (number.to_string(), address.clone())).collect();
            (name.clone(), if is_dense { tasks.values().cloned().collect::<Value>() } else { by_number() })
        };
        self.0.iter().map(job).collect::<Value>().to_string()
    }

    /// The names of the jobs, in order.
    pub fn jobs(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    /// The number and address of each task of a job. An unknown job has none.
    pub fn tasks(&self, job: &str) -> Vec<(u32, &str)> {
        self.0.get(job).into_iter().flatten().map(|(&number, address)| (number, &**address)).collect()
    }

    /// The address of one task.
    pub fn address(&self, job: &str, task: u32) -> Result<&str> {
        let Some(tasks) = self.0.get(job) else {
            let (jobs, hint) = (listing(self.jobs(), 10), suggestion(job, self.jobs()));
            bail!(InvalidArgument, "the cluster has the jobs {jobs}, but no {job:?}{hint}")
        };
        let numbers = || listing(tasks.keys(), 10);
        Ok(tasks
            .get(&task)
            .ok_or_else(|| error!(InvalidArgument, "job {job:?} has the tasks {}, but no {task}", numbers()))?)
    }

    /// Each task's name as in a device's, with its address. It checks both.
    pub(crate) fn task_names(&self) -> Result<Vec<(DeviceSpec, &str)>> {
        let mut seen = BTreeMap::new();
        let tasks = self.jobs().flat_map(|job| self.tasks(job).into_iter().map(move |(number, at)| (job, number, at)));
        let named = |(job, number, address)| {
            let name = task_name(job, number)?;
            check_address(address).map_err(|error| error.context(&name))?;
            let other = seen.insert(address, name.clone());
            ensure!(other.is_none(), InvalidArgument, "{} and {name} are both at {address}", other.unwrap_or_default());
            Ok((name, address))
        };
        tasks.map(named).collect()
    }
}

pub(crate) fn task_name(job: &str, number: u32) -> Result<DeviceSpec> {
    let name =
        format!("/job:{job}/replica:0/task:{number}").parse::<DeviceSpec>().ok().filter(|name| name.job() == Some(job));
    name.ok_or_else(|| {
        error!(InvalidArgument, "{job:?} is no name for a job: start with a letter, then add digits, _ or -")
    })
}

pub(crate) fn check_address(address: &str) -> Result<()> {
    let is_valid =
        address.parse::<http::uri::Authority>().is_ok_and(|at| at.port_u16().is_some() && !at.host().is_empty());
    ensure!(is_valid, InvalidArgument, "{address:?} is not an address such as host:2222");
    Ok(())
}
