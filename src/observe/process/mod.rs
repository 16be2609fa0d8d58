//! A running process's program, environment, files and network, from /proc.

pub mod go_binary;
#[cfg(target_os = "linux")]
mod namespace;
mod program;
mod sockets;

use std::io;

#[cfg(target_os = "linux")]
pub use self::namespace::enter;
pub use self::program::program;
pub use self::sockets::unanswered;
use crate::model::trust::Process;

/// The process, and the environment that it was started with.
#[cfg(target_os = "linux")]
pub fn inspect(pid: u32) -> io::Result<(Process, Vec<(String, String)>)> {
    let folder = std::path::PathBuf::from(format!("/proc/{pid}"));
    let environ = crate::input::read(&folder.join("environ")).map_err(linux::explain)?;
    let (root, cwd) = (folder.join("root"), folder.join("cwd"));
    // A process that has exited and was not yet reaped has an empty environment, and no root.
    std::fs::read_link(&root).map_err(linux::explain)?;
    let process = Process { pid, root, cwd, started: linux::started(&folder) };
    Ok((process, linux::variables(&environ)))
}

#[cfg(not(target_os = "linux"))]
pub fn inspect(_pid: u32) -> io::Result<(Process, Vec<(String, String)>)> {
    Err(io::Error::new(io::ErrorKind::Unsupported, "reading a process needs Linux's /proc"))
}

#[cfg(not(target_os = "linux"))]
pub fn enter(_process: &Process) -> crate::model::program::ProbedFrom {
    crate::model::program::ProbedFrom::Here
}

#[cfg(target_os = "linux")]
mod linux {
    use std::path::Path;
    use std::time::Duration;
    use std::{fs, io};

    use jiff::Timestamp;

    pub fn explain(error: io::Error) -> io::Error {
        let is_gone = error.kind() == io::ErrorKind::NotFound
            || rustix::io::Errno::from_io_error(&error) == Some(rustix::io::Errno::SRCH);
        let message = match error.kind() {
            _ if is_gone => "no such process is running; give its id as this machine sees it",
            io::ErrorKind::PermissionDenied => "permission denied; run as its user, or as root",
            _ => return error,
        };
        io::Error::new(error.kind(), message)
    }

    pub fn variables(environ: &[u8]) -> Vec<(String, String)> {
        let text = String::from_utf8_lossy(environ);
        let pairs = text.split('\0').filter_map(|pair| pair.split_once('='));
        pairs.map(|(name, value)| (name.into(), value.into())).collect()
    }

    /// From the uptime, since the boot time in /proc/stat is a whole second coarse.
    pub fn started(folder: &Path) -> Option<Timestamp> {
        let ticks = start_ticks(&String::from_utf8_lossy(&fs::read(folder.join("stat")).ok()?))?;
        let uptime: f64 =
            fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        let age = uptime - ticks as f64 / rustix::param::clock_ticks_per_second() as f64;
        Timestamp::now().checked_sub(Duration::try_from_secs_f64(age.max(0.0)).ok()?).ok()
    }

    /// Field 22. The second is the command's name, which may hold spaces and brackets.
    fn start_ticks(stat: &str) -> Option<u64> {
        stat.rsplit_once(')')?.1.split_whitespace().nth(19)?.parse().ok()
    }

    #[cfg(test)]
    mod tests {
        use super::super::inspect;
        use super::*;

        #[test]
        fn the_start_is_found_after_an_odd_name() {
            let stat = "7 (a) b (c) S 1 7 7 0 -1 4194560 9 0 0 0 1 2 0 0 20 0 1 0 4242 100 5";
            assert_eq!(start_ticks(stat), Some(4242));
        }

        #[test]
        fn values_keep_their_equals_signs_and_may_be_empty() {
            let pairs = [("A", "b=c"), ("no_proxy", "")].map(|(n, v)| (n.into(), v.into()));
            assert_eq!(variables(b"A=b=c\0junk\0no_proxy=\0"), pairs);
        }

        #[test]
        fn this_process_is_read_and_a_missing_one_is_named_so() {
            let (process, environment) = inspect(std::process::id()).unwrap();
            assert!(process.started.unwrap() <= Timestamp::now());
            assert!(environment.contains(&("PATH".into(), std::env::var("PATH").unwrap())));
            assert!(inspect(u32::MAX).unwrap_err().to_string().starts_with("no such process"));
        }
    }
}
