//! How much memory guard pages may take.

use std::path::Path;

use nix::sys::resource::{Resource, getrlimit};

/// A quarter of the memory; or of a limited address space a smaller share, since guards take addresses too.
pub fn for_guards() -> u64 {
    let installed = nix::sys::sysinfo::sysinfo().ok().map(|system| system.ram_total());
    let addresses = getrlimit(Resource::RLIMIT_AS).ok().map(|(limit, _)| limit / 8);
    let groups = std::fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
    let capped = lowest_cap(Path::new("/sys/fs/cgroup"), &groups);
    [installed, addresses, capped].into_iter().flatten().min().unwrap_or(1 << 30) / 4
}

/// systemd and Slurm cap a group that may lie anywhere above the process's own. A container sees its own as the top.
fn lowest_cap(mount: &Path, groups: &str) -> Option<u64> {
    let caps = groups.lines().filter_map(|line| {
        let (controllers, group) = line.split_once(':')?.1.split_once(":/")?;
        let (top, file) = match controllers {
            "" => (mount.to_owned(), "memory.max"),
            "memory" => (mount.join(controllers), "memory.limit_in_bytes"),
            _ => return None,
        };
        Path::new(group).ancestors().filter_map(|group| read_number(top.join(group).join(file))).min()
    });
    caps.min()
}

pub fn read_number(path: impl AsRef<Path>) -> Option<u64> {
    std::fs::read_to_string(path).ok()?.trim().parse().ok()
}

#[cfg(test)]
mod tests {
    use super::lowest_cap;

    #[test]
    fn the_lowest_cap_above_the_process_counts() {
        let mount = tempfile::tempdir().unwrap();
        for (file, cap) in [
            ("job/memory.max", "3000\n"),
            ("job/step/memory.max", "max\n"),
            ("other/memory.max", "1000\n"),
            ("memory/memory.limit_in_bytes", "2000\n"),
        ] {
            let path = mount.path().join(file);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, cap).unwrap();
        }
        assert_eq!(lowest_cap(mount.path(), "0::/job/step\n"), Some(3000));
        assert_eq!(lowest_cap(mount.path(), "5:cpu:/other\n4:memory:/docker/1f\n0::/job\n"), Some(2000));
        assert_eq!(lowest_cap(mount.path(), "0::/\n"), None);
    }
}
