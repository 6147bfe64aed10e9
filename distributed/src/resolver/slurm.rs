//! The tasks of a Slurm step.

use tensorweir_core::{Result, ensure, error};

use super::ClusterTask;
use crate::ClusterSpec;

/// A short range such as `n[0-9999999999]` must not fill the memory.
const MOST_TASKS: usize = 1 << 20;

/// It assumes Slurm's default distribution, in which each node's tasks have consecutive ranks.
pub(super) fn resolve(
    variable: &dyn Fn(&str) -> Result<String>,
    mut jobs: Vec<(&str, u32)>,
    first_port: u16,
) -> Result<ClusterTask> {
    fn parsed<T>(variable: &dyn Fn(&str) -> Result<String>, name: &str, parse: fn(&str) -> Option<T>) -> Result<T> {
        let text = variable(name)?;
        parse(&text).ok_or_else(|| error!(InvalidArgument, "{name} cannot be {text:?}"))
    }

    let rank: usize = parsed(variable, "SLURM_PROCID", |text| text.parse().ok())?;
    let (hosts, counts) =
        (parsed(variable, "SLURM_STEP_NODELIST", hosts)?, parsed(variable, "SLURM_STEP_TASKS_PER_NODE", counts)?);
    ensure!(
        hosts.len() == counts.len(),
        InvalidArgument,
        "Slurm names {} nodes, but counts the tasks of {}",
        hosts.len(),
        counts.len()
    );
    let (wanted, given) = (
        jobs.iter().map(|job| job.1 as usize).sum::<usize>(),
        counts.iter().map(|&count| usize::from(count)).sum::<usize>(),
    );
    ensure!(
        wanted == given && given <= MOST_TASKS,
        InvalidArgument,
        "the jobs have {wanted} tasks, but srun has started {given}"
    );
    jobs.sort_unstable();
    ensure!(jobs.windows(2).all(|pair| pair[0].0 != pair[1].0), InvalidArgument, "a job is named twice");
    let addresses = hosts.iter().zip(counts).flat_map(|(host, count)| {
        (0..count).map(move |offset| format!("{host}:{}", u32::from(first_port) + u32::from(offset)))
    });
    let tasks = || jobs.iter().flat_map(|&(job, count)| (0..count).map(move |number| (job, number)));
    let cluster =
        tasks().zip(addresses).fold(ClusterSpec::new(), |cluster, ((job, number), at)| cluster.task(job, number, at));
    let (job, number) =
        tasks().nth(rank).ok_or_else(|| error!(InvalidArgument, "SLURM_PROCID is {rank}, of {given} tasks"))?;
    ClusterTask::new(cluster, job, number)
}

/// Expands `login,gpu[08-10,12]`.
fn hosts(list: &str) -> Option<Vec<String>> {
    let (mut all, mut is_inside) = (Vec::new(), false);
    let ends_a_pattern = |letter| {
        is_inside = letter == '[' || (is_inside && letter != ']');
        letter == ',' && !is_inside
    };
    for mut pattern in list.split(ends_a_pattern) {
        let mut names = vec![String::new()];
        while let Some((stem, rest)) = pattern.split_once('[') {
            let (ranges, after) = rest.split_once(']')?;
            let numbers = numbers(ranges).filter(|numbers| numbers.len().saturating_mul(names.len()) <= MOST_TASKS)?;
            names = names
                .iter()
                .flat_map(|name| numbers.iter().map(move |number| format!("{name}{stem}{number}")))
                .collect();
            pattern = after;
        }
        all.extend(names.into_iter().map(|name| name + pattern));
    }
    all.iter().all(|name| !name.is_empty()).then_some(all)
}

/// Expands `08-10,12`, keeping the leading zeros.
fn numbers(ranges: &str) -> Option<Vec<String>> {
    let mut all = Vec::new();
    for range in ranges.split(',') {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (width, range) = (first.len(), first.parse::<usize>().ok()?..=last.parse().ok()?);
        range.end().checked_sub(*range.start()).filter(|&span| span < MOST_TASKS - all.len())?;
        all.extend(range.map(|number| format!("{number:0width$}")));
    }
    Some(all)
}

/// Expands `2(x3),1`.
fn counts(list: &str) -> Option<Vec<u16>> {
    let run = |item: &str| {
        let (count, times) = item.strip_suffix(')').map_or(Some((item, "1")), |item| item.split_once("(x"))?;
        Some(vec![count.parse().ok()?; times.parse().ok().filter(|&times| times <= MOST_TASKS)?])
    };
    list.split(',').map(run).collect::<Option<Vec<_>>>().map(|runs| runs.concat())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn host_lists_are_expanded_or_refused() {
        assert_eq!(hosts("login,gpu[08-10,12]").unwrap(), ["login", "gpu08", "gpu09", "gpu10", "gpu12"]);
        assert_eq!(hosts("r[1-2]n[9-10].ib").unwrap(), ["r1n9.ib", "r1n10.ib", "r2n9.ib", "r2n10.ib"]);
        for wrong in ["", "a,", "n[3-1]", "n[1", "n[a]", "n[0-99999999999]"] {
            assert_eq!(hosts(wrong), None, "{wrong}");
        }
    }

    #[test]
    fn ranks_become_tasks_in_the_order_of_the_jobs_names() {
        let variable = |name: &str| {
            let values = [("PROCID", "3"), ("NODELIST", "n[1-3]"), ("PER_NODE", "2(x2),1")];
            Ok(values.into_iter().find(|(ending, _)| name.ends_with(ending)).unwrap().1.to_owned())
        };
        let cluster = ClusterSpec::new().job("ps", ["n1:70", "n1:71"]).job("worker", ["n2:70", "n2:71", "n3:70"]);
        assert_eq!(resolve(&variable, vec![("worker", 3), ("ps", 2)], 70), ClusterTask::new(cluster, "worker", 1));
        assert!(resolve(&variable, vec![("worker", 4)], 70).unwrap_err().message().contains("has started 5"));
    }
}
