//! Which rank or worker of a job a process is, by what its launcher has given it.

use seamsan_report::{Origin, file_name};

use super::family::Process;

/// PyTorch's `RANK` is too common a name, and counts only beside its `WORLD_SIZE`.
const RANK_VARIABLES: [&str; 4] = ["OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "SLURM_PROCID"];
/// A worker's tasks run in its children or grandchildren.
const GENERATIONS: usize = 4;

pub fn rank(variable: impl Fn(&str) -> Option<String>) -> Option<u32> {
    let of_torch = variable("WORLD_SIZE").and_then(|_| variable("RANK"));
    of_torch.into_iter().chain(RANK_VARIABLES.into_iter().filter_map(variable)).find_map(|text| text.parse().ok())
}

/// None if it is neither. The process must be alive.
pub fn of(pid: u32, host: Option<&str>) -> Option<Origin> {
    let environment = std::fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
    let environment = String::from_utf8_lossy(&environment);
    let rank = rank(|name| {
        environment.split('\0').find_map(|entry| Some(entry.strip_prefix(name)?.strip_prefix('=')?.into()))
    });
    let lineage = std::iter::successors(Process::read(pid), |child| Process::read(child.parent));
    let worker = lineage.take(GENERATIONS).find_map(|process| worker(&process.command));
    (rank.is_some() || worker.is_some()).then(|| Origin { host: host.map(Into::into), rank, worker })
}

fn worker(command: &[String]) -> Option<String> {
    let value_of = |option: &str| {
        let joined = command.iter().find_map(|word| word.strip_prefix(option)?.strip_prefix('='));
        joined.or_else(|| command.array_windows().find(|[word, _]| word == option).map(|[_, value]| value.as_str()))
    };
    let is_dask =
        command.iter().take(3).any(|word| file_name(word).starts_with("dask") || word.ends_with(".dask_worker"));
    match value_of("--executor-id") {
        Some(id) => Some(format!("Spark executor {id}")),
        None => value_of("--name").filter(|_| is_dask).map(|name| format!("Dask worker {name}")),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_worker_is_named_by_its_command() {
        let worker = |line: &str| super::worker(&Vec::from_iter(line.split(' ').map(String::from)));
        assert_eq!(worker("java Backend --executor-id 3 --cores 1").as_deref(), Some("Spark executor 3"));
        assert_eq!(worker("python /bin/dask worker tcp://scheduler --name=a").as_deref(), Some("Dask worker a"));
        assert_eq!(worker("python train.py --name a"), None);
    }
}
