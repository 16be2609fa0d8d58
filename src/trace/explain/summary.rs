//! What the report says of the command as a whole.

use super::log::{DestinationLog, MOST_DESTINATIONS};
use crate::model::text::{count, list};
use crate::model::{Code, Finding};
use crate::outcome::Outcome;
use crate::trace::facts::{BlindSpot, BlindSpotKind, CommandEnd};

/// A result of its own, where the command failed for no reason that was seen, or could not be
/// traced completely.
pub fn about_the_command(
    program: &str,
    end: CommandEnd,
    log: &DestinationLog,
    is_explained: bool,
) -> Option<Outcome> {
    let is_expected = is_explained || end.timed_out || end.interrupted;
    let failed = (end.exit_code != Some(0) && !is_expected).then(|| command_failed(end, log));
    let hidden = log.blind_spots.iter().filter(|spot| may_hide_connections(spot, log));
    let findings: Vec<_> = failed.into_iter().chain(hidden.map(incomplete)).collect();
    (!findings.is_empty()).then(|| Outcome { name: program.into(), ..Outcome::of(findings) })
}

pub fn notes(program: &str, end: CommandEnd, log: &DestinationLog) -> Vec<String> {
    let destinations = log.destinations();
    let mut uses = destinations.iter().flat_map(|destination| &destination.uses);
    let has_tls = uses.any(|used| used.has_worked && used.latest.transcript.tls.is_some());
    let lacks_port = destinations.iter().any(|destination| {
        !destination.is_proxy && destination.uses.iter().any(|used| used.shown().remote.is_none())
    });
    let mut notes = vec![match end.timed_out {
        true => format!("{program} was ended by --timeout."),
        false => format!("{program} {}.", ending(end)),
    }];
    let mut add_if = |holds: bool, note: &str| notes.extend(holds.then(|| note.into()));
    let left = count(end.left_behind, "program");
    add_if(end.left_behind > 0, &format!("It left {left} running, which trace terminated."));
    add_if(destinations.is_empty(), "No destination was seen.");
    add_if(
        has_tls,
        "For TLS, a pass means that data went both ways. trace cannot read the response.",
    );
    add_if(lacks_port, "A failed lookup shows no port, so 443 is assumed.");
    let lesser = log.blind_spots.iter().filter(|spot| !may_hide_connections(spot, log));
    notes.extend(lesser.map(|spot| describe(spot).0));
    notes
}

fn ending(end: CommandEnd) -> String {
    match (end.exit_code, end.signal) {
        (Some(code), _) => format!("exited with status {code}"),
        (None, signal) => format!("was ended by signal {}", list(signal)),
    }
}

fn command_failed(end: CommandEnd, log: &DestinationLog) -> Finding {
    let seen = match log.destinations().len() {
        0 => "it tried no destination".into(),
        number => format!("it tried {}, and none failed", count(number, "destination")),
    };
    Finding::warn(Code::TraceCommandFailed, "The command failed, and no connection explains it.")
        .evidence(format!("it {}", ending(end)))
        .evidence(seen)
        .fix(
            "Read the command's own output. An error inside TLS, such as status 401 or 404, is \
             not visible to trace.",
        )
}

/// Many programs use io_uring for files only, and make their connections by the usual calls.
fn may_hide_connections(spot: &BlindSpot, log: &DestinationLog) -> bool {
    match spot.kind {
        BlindSpotKind::Udp | BlindSpotKind::LookupService => false,
        // Every Node process sets one up, and none uses it for sockets.
        BlindSpotKind::IoUring if spot.program == "node" => false,
        BlindSpotKind::IoUring => {
            let mut uses = log.destinations().into_iter().flat_map(|destination| &destination.uses);
            !uses.any(|used| {
                used.latest.program.name == spot.program
                    && (used.has_worked || used.failure.is_some())
            })
        }
        _ => true,
    }
}

fn incomplete(spot: &BlindSpot) -> Finding {
    let (what, fix) = describe(spot);
    let summary = format!("The list of destinations may be incomplete for {}.", spot.program);
    Finding::warn(Code::TraceIncomplete, summary).evidence(what).fix(fix)
}

/// What was not seen, and what to do about it.
fn describe(BlindSpot { kind, program }: &BlindSpot) -> (String, &'static str) {
    const CHECK: &str = "Probe the hosts that it needs with `egress-probe check`.";
    let limit = format!(
        "exceeded the limit of {MOST_DESTINATIONS} destinations, or the limit on open sockets"
    );
    let (what, fix) = match kind {
        BlindSpotKind::IoUring => ("set up io_uring, whose operations trace cannot see", CHECK),
        BlindSpotKind::HttpsProxy => (
            "used an https:// proxy, which hides the hosts that it asked for",
            "Trace it through the proxy's http:// port, or find the hosts in the proxy's log.",
        ),
        BlindSpotKind::Setuid => (
            "is setuid or setgid, and under trace it ran without those privileges",
            "Run trace as the user that the program needs to be, as in `sudo egress-probe trace`.",
        ),
        BlindSpotKind::OtherArchitecture => {
            ("is a 32-bit program, whose system calls trace does not read", CHECK)
        }
        BlindSpotKind::Unreadable => (
            "does not let trace read its memory",
            "Run trace as root, or with the capability SYS_PTRACE.",
        ),
        BlindSpotKind::TooMany => (&*limit, "Trace a smaller part of the work."),
        BlindSpotKind::Udp => ("sent UDP other than DNS, which trace does not follow", CHECK),
        BlindSpotKind::LookupService => {
            ("asked nscd or systemd-resolved for names, so a failed lookup may be missing", CHECK)
        }
    };
    (format!("{program} {what}."), fix)
}
