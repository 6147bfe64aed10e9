//! Device names, whole and partial.

use std::fmt;
use std::str::FromStr;

use crate::{Error, Result, ensure, error};

/// A device name in which any part may be left open, such as `/job:ps/task:0` or `/cpu:1`.
///
/// ```
/// use tensorweir_core::DeviceSpec;
///
/// let device: DeviceSpec = "/job:localhost/replica:0/task:0/device:CPU:1".parse()?;
/// assert!("/cpu:1".parse::<DeviceSpec>()?.admits(&device));
/// assert!(!"/job:ps".parse::<DeviceSpec>()?.admits(&device));
/// # Ok::<(), tensorweir_core::Error>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct DeviceSpec {
    job: Option<String>,
    replica: Option<u32>,
    task: Option<u32>,
    kind: Option<String>,
    index: Option<u32>,
}

impl DeviceSpec {
    /// The spec that every device meets.
    pub const ANY: DeviceSpec = DeviceSpec { job: None, replica: None, task: None, kind: None, index: None };

    /// The job, such as `worker`.
    pub fn job(&self) -> Option<&str> {
        self.job.as_deref()
    }

    /// The replica of the job.
    pub fn replica(&self) -> Option<u32> {
        self.replica
    }

    /// The task within the job.
    pub fn task(&self) -> Option<u32> {
        self.task
    }

    /// The type of device in capitals, such as `CPU`.
    pub fn kind(&self) -> Option<&str> {
        self.kind.as_deref()
    }

    /// The number among the task's devices of that type.
    pub fn index(&self) -> Option<u32> {
        self.index
    }

    /// The job, replica and task alone.
    #[must_use]
    pub fn task_only(&self) -> DeviceSpec {
        DeviceSpec { kind: None, index: None, ..self.clone() }
    }

    /// Whether the two agree in every part that both give.
    pub fn admits(&self, other: &DeviceSpec) -> bool {
        fn agree<T: PartialEq>(a: &Option<T>, b: &Option<T>) -> bool {
            a.is_none() || b.is_none() || a == b
        }
        agree(&self.job, &other.job)
            && agree(&self.replica, &other.replica)
            && agree(&self.task, &other.task)
            && agree(&self.kind, &other.kind)
            && agree(&self.index, &other.index)
    }

    /// This spec with its open parts taken from `outer`.
    #[must_use]
    pub fn within(&self, outer: &DeviceSpec) -> DeviceSpec {
        DeviceSpec {
            job: self.job.clone().or_else(|| outer.job.clone()),
            replica: self.replica.or(outer.replica),
            task: self.task.or(outer.task),
            kind: self.kind.clone().or_else(|| outer.kind.clone()),
            index: self.index.or(outer.index),
        }
    }

    fn add_part(&mut self, part: &str) -> Option<()> {
        let number = |text: &str| match text {
            "*" => Some(None),
            _ => text.parse().ok().filter(|_| !text.starts_with('+')).map(Some),
        };
        let word = |text: &str| match text {
            "*" => Some(None),
            _ => (text.starts_with(|c: char| c.is_ascii_alphabetic())
                && text.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-'))
            .then(|| Some(text.to_owned())),
        };
        let (kind, index) = match part.split_once(':')? {
            ("job", name) => return word(name).map(|job| self.job = job),
            ("replica", text) => return number(text).map(|replica| self.replica = replica),
            ("task", text) => return number(text).map(|task| self.task = task),
            ("device", device) => device.split_once(':').unwrap_or((device, "*")),
            (kind, index) if ["cpu", "gpu", "tpu"].contains(&&*kind.to_ascii_lowercase()) => (kind, index),
            _ => return None,
        };
        self.kind = word(kind)?.map(|kind| kind.to_ascii_uppercase());
        self.index = number(index)?;
        Some(())
    }
}

impl FromStr for DeviceSpec {
    type Err = Error;

    fn from_str(name: &str) -> Result<DeviceSpec> {
        let mut spec = DeviceSpec::ANY;
        for part in name.split('/').filter(|part| !part.is_empty()) {
            let before = spec.clone();
            spec.add_part(part).ok_or_else(|| {
                error!(
                    InvalidArgument,
                    "{name:?} is not a device name like \"/cpu:0\" or \"/job:ps/task:1/device:CPU:0\""
                )
            })?;
            ensure!(before.admits(&spec), InvalidArgument, "device name {name:?} contradicts itself");
        }
        Ok(spec)
    }
}

/// TensorFlow's canonical form, which is empty for [`DeviceSpec::ANY`].
impl fmt::Display for DeviceSpec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.job.iter().try_for_each(|job| write!(f, "/job:{job}"))?;
        self.replica.iter().try_for_each(|replica| write!(f, "/replica:{replica}"))?;
        self.task.iter().try_for_each(|task| write!(f, "/task:{task}"))?;
        match (self.kind(), self.index) {
            (None, None) => Ok(()),
            (kind, Some(index)) => write!(f, "/device:{}:{index}", kind.unwrap_or("*")),
            (Some(kind), None) => write!(f, "/device:{kind}:*"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_spelling_reads_as_the_canonical_name() {
        for (written, canonical) in [
            ("", ""),
            ("/cpu:1", "/device:CPU:1"),
            ("CPU:2", "/device:CPU:2"),
            ("/TPU:0", "/device:TPU:0"),
            ("/device:XLA_CPU", "/device:XLA_CPU:*"),
            ("/task:3/job:ps/", "/job:ps/task:3"),
            ("/job:*/replica:0/task:*/device:gpu:*", "/replica:0/device:GPU:*"),
        ] {
            let spec: DeviceSpec = written.parse().unwrap();
            assert_eq!(spec.to_string(), canonical);
            assert_eq!(canonical.parse(), Ok(spec));
        }
    }

    #[test]
    fn malformed_names_are_refused() {
        for name in ["cpu", "/cpu:x", "/cpu:-1", "/job:", "/task:99999999999", "/disk:0", "/cpu:0/cpu:1", "/job:a b"] {
            assert!(name.parse::<DeviceSpec>().unwrap_err().message().contains(name), "{name}");
        }
    }

    #[test]
    fn inner_scopes_win() {
        let (outer, inner): (DeviceSpec, DeviceSpec) = ("/job:ps/cpu:0".parse().unwrap(), "/cpu:2".parse().unwrap());
        assert_eq!(inner.within(&outer).to_string(), "/job:ps/device:CPU:2");
    }
}
