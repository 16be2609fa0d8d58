//! A lookup that fails for Go's own resolver, and may work for the system's.

use super::facts::Facts;
use crate::model::dns::{AskedQuestion, DnsReply, FORMAT_ERROR};
use crate::model::{Finding, PerClient, Remedy, Verdict};

/// Adds the last query for each IP version. Where they show why, that comes first in the fix.
pub fn explain(facts: &Facts<'_>, mut finding: Finding) -> Finding {
    let (asked, workload) = (&facts.seen.own_lookup, &facts.check.workload);
    let (Some(v4), Some(v6)) = (asked.v4.last(), asked.v6.last()) else { return finding };
    let line = |kind, AskedQuestion { name, server, reply }: &AskedQuestion| {
        format!("{server}, asked for the {kind} record of {name}: {reply}")
    };
    let sends_edns = workload.options.own_resolver.is_some_and(|resolver| resolver.sends_edns);
    let step = match (&v4.reply, &v6.reply) {
        (DnsReply::Refused(how), _) if how == FORMAT_ERROR && sends_edns => Some(
            "Go sends EDNS with every query, and glibc does not. Update the name server. Until \
             then, for Go 1.23 and later:\n  \
             GODEBUG=netedns0=0",
        ),
        (answered, DnsReply::Silent) if answered.is_an_answer() => Some(
            "Make the name server answer AAAA queries, even if the answer is empty. Go waits for \
             that answer, and ignores the option no-aaaa.",
        ),
        _ => None,
    };
    if let Some(step) = step {
        finding.fix = vec![Remedy::from(step)];
    }
    let is_chosen = |client| client == workload.choice.client;
    let verdicts =
        PerClient::from_fn(
            |client| if is_chosen(client) { Verdict::Fail } else { Verdict::Unknown },
        );
    Finding { verdicts, ..finding }.evidence_from([line("A", v4), line("AAAA", v6)])
}
