//! Starts the command. This binary runs itself under another name, waits for the tracer, installs
//! the seccomp filter and then becomes the command.

use std::ffi::OsString;
use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use nix::libc::{self, BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W};
use nix::sys::signal::{self, Signal};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;
use seccompiler::sock_filter;

use super::{call, ptrace};
use crate::input::Error;

const NAME: &str = "egress-probe-launcher";
/// The launcher's exit status where the filter was refused. Any other is the errno of its `exec`.
const NO_FILTER: u8 = 255;

/// `None` unless this process is the launcher. It then returns only if it failed.
pub fn launch() -> Option<ExitCode> {
    let mut arguments = std::env::args_os();
    arguments.next().filter(|name| name == NAME)?;
    let mut command = Command::new(arguments.next()?);
    command.args(arguments);
    if signal::raise(Signal::SIGSTOP).is_err() || seccompiler::apply_filter(&filter()).is_err() {
        return Some(NO_FILTER.into());
    }
    Some((command.exec().raw_os_error().unwrap_or(libc::EINVAL) as u8).into())
}

/// The calling thread becomes the tracer. The command's stdout is this process's stderr.
pub fn start(command: &[OsString]) -> Result<Pid, Error> {
    let child =
        Command::new("/proc/self/exe").arg0(NAME).args(command).stdout(io::stderr()).spawn();
    let child = child.map_err(|error| Error::new(format!("trace needs /proc: {error}")))?;
    let pid = Pid::from_raw(child.id() as i32);
    let seized = waitpid(pid, Some(WaitPidFlag::WUNTRACED)).and_then(|_| ptrace::seize(pid));
    let _ = signal::kill(pid, if seized.is_ok() { Signal::SIGCONT } else { Signal::SIGKILL });
    seized.map(|()| pid).map_err(|errno| {
        let _ = waitpid(pid, None);
        Error::new(format!(
            "trace needs ptrace, which is forbidden here ({}). In a container, grant the \
             capability SYS_PTRACE and a seccomp profile that allows ptrace. On a host, \
             kernel.yama.ptrace_scope must be 0 or 1, and SELinux's deny_ptrace off. It cannot \
             run under a debugger or another tracer",
            errno.desc()
        ))
    })
}

/// For a launcher that ended before it became the command.
pub fn failure(program: &str, exit_code: Option<i32>) -> Error {
    Error::new(match exit_code {
        Some(code) if code == i32::from(NO_FILTER) => "trace needs a seccomp filter, which is \
                                                       forbidden here. Allow the seccomp and \
                                                       prctl calls in the container's profile"
            .into(),
        Some(errno) => format!("cannot start {program}: {}", io::Error::from_raw_os_error(errno)),
        None => format!("cannot start {program}: a signal terminated it first"),
    })
}

/// Written by hand, since seccompiler's own filters kill a 32-bit program.
fn filter() -> Vec<sock_filter> {
    // Offsets in `seccomp_data`.
    const NUMBER: u32 = 0;
    const ARCHITECTURE: u32 = 4;
    const FIFTH_ARGUMENT: u32 = 48;
    let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
    let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
    let skip = |value, if_equal, if_not| step(BPF_JMP | BPF_JEQ | BPF_K, value, if_equal, if_not);
    let allow = || step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0, 0);
    let stop = || step(BPF_RET | BPF_K, libc::SECCOMP_RET_TRACE, 0, 0);

    let mut filter = vec![load(ARCHITECTURE), skip(ptrace::ARCHITECTURE, 1, 0), allow()];
    filter.push(load(NUMBER));
    filter.extend(call::FILTERED.iter().flat_map(|number| [skip(*number as u32, 0, 1), stop()]));
    filter.extend([skip(libc::SYS_sendto as u32, 1, 0), allow()]);
    for half in [FIFTH_ARGUMENT, FIFTH_ARGUMENT + 4] {
        filter.extend([load(half), skip(0, 1, 0), stop()]);
    }
    filter.push(allow());
    filter
}
