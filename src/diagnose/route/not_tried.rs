//! Why a failed probe has no trial of the other route, although one was asked for.

use crate::model::route::Route;
use crate::model::{Code, Finding, Severity, Target};
use crate::route::{Routing, is_this_machines};

/// `findings` are the failed probe's.
pub fn other_route_not_tried(routing: &Routing, target: &Target, findings: &[Finding]) -> Finding {
    let failures = || findings.iter().filter(|it| it.severity == Severity::Fail).map(|it| it.code);
    let is_about_login =
        |code| matches!(code, Code::ProxyAuthRejected | Code::ProxyAuthUnsupported);
    let is_about_input = |code: Code| code == Code::ProbeCannotRun || code.group() == "file";
    let direct = "To probe it directly, run this again with --proxy ''.";
    let by_proxy = "To probe it through a proxy, run this again with --proxy URL --no-proxy ''.";
    let (why, fix) = match (routing.route(), routing.other_route()) {
        (None, _) => ("the proxy's URL cannot be used, so nothing was sent", direct),
        (Some(_), None) if is_this_machines(&target.host) => (
            "a proxy would reach its own machine at this address, not yours",
            "Probe the service by another name or address.",
        ),
        (Some(_), None) => (
            "no usable proxy URL is set. sudo removes your own proxy variables, unless it is run \
             with -E",
            by_proxy,
        ),
        (Some(_), Some(other)) => {
            let why = if failures().any(is_about_login) {
                "nothing is repeated after the proxy has rejected the credentials"
            } else if failures().any(is_about_input) {
                "the probe itself could not run"
            } else if failures().all(|code| code.group() == "http") {
                "the failure is in the response to your request, and a trial does not send that \
                 request"
            } else {
                "no time was left for it, or the proxy's password could not be used"
            };
            (why, if other == Route::Direct { direct } else { by_proxy })
        }
    };
    let summary = format!("The other route was not tried: {why}.");
    Finding::new(Code::RouteOtherNotTried, Severity::Info, summary).fix(fix)
}
