//! Name servers, each asked by itself. The system's resolver gives only the final result.

mod own_resolver;
pub mod query;
mod settings;

use std::net::SocketAddr;
use std::time::Duration;

use futures_util::future::join_all;

pub use self::own_resolver::lookup_as;
use self::query::PORT;
pub use self::query::ask;
pub use self::settings::settings_for;
use crate::model::dns::{DnsReply, DnsSurvey, ResolverSettings, SearchName};
use crate::model::probe::Family;

/// Asks every server at once for every name that a lookup of `name` may try.
pub async fn survey(
    name: &str,
    settings: ResolverSettings,
    family: Family,
    time: Duration,
) -> Option<Box<DnsSurvey>> {
    let order = settings.search_order(name);
    let made_up = format!("egress-probe-{:08x}", fastrand::u32(..));
    let under = |name: &str, domain: &str| format!("{name}.{domain}");
    let real = order.iter().map(|domain| domain.map_or(name.into(), |domain| under(name, domain)));
    let names: Vec<String> =
        real.chain(order.iter().flatten().map(|domain| under(&made_up, domain))).collect();
    let asked = settings.servers.iter().map(|&ip| ask((ip, PORT).into(), &names, family, time));
    let by_server: Vec<_> = join_all(asked).await.into_iter().collect::<Result<_, _>>().ok()?;
    let replies_at = |index: usize| by_server.iter().map(move |replies| &replies[index]);
    let mut wildcards = (order.len()..names.len())
        .map(|index| replies_at(index).any(|reply| !reply.addresses().is_empty()));
    let candidates = order.iter().enumerate().map(|(index, domain)| SearchName {
        domain: domain.map(Into::into),
        replies: replies_at(index).cloned().collect(),
        is_wildcard: domain.is_some() && wildcards.next() == Some(true),
    });
    let candidates = candidates.collect();
    Some(Box::new(DnsSurvey { name: name.into(), settings, candidates }))
}

/// A resolver passes over such a server at once, so a lookup shows no sign of it.
pub async fn first_server_refuses(name: &str, settings: &ResolverSettings) -> bool {
    const WAIT: Duration = Duration::from_millis(200);
    let [first, _, ..] = settings.servers[..] else { return false };
    let replies = ask(SocketAddr::new(first, PORT), &[name.into()], Family::V4, WAIT).await;
    matches!(replies.as_deref(), Ok([DnsReply::Refused(_)]))
}
