//! Who answered: the origin, or something on the way. It is worked out once for each attempt.

mod filters;
mod interception;
mod marks;
mod reason;

pub use self::interception::{Interception, provider_domain};
pub use self::reason::{Reason, Refusal};
use super::facts::Facts;

pub struct Attribution {
    pub interception: Interception,
    pub refusal: Option<Refusal>,
    /// Every known proxy on the path marks its own error pages, so none of them generated this one.
    pub proxy_marks_its_own: bool,
    /// The nearest hop in `Proxy-Status` generated the response itself.
    pub is_from_intermediary: bool,
}

impl Attribution {
    /// A proxy's page inside TLS is itself evidence of interception, and some pages count as the
    /// proxy's only where there is other evidence. So the two are worked out together.
    pub fn of(facts: &Facts<'_>) -> Self {
        let interception = interception::assess(facts);
        let refusal = marks::refusal(facts, &interception);
        let interception = match (&refusal, interception) {
            (Some(Refusal { mark, .. }), Interception::Unknown)
                if facts.seen.session().is_some() =>
            {
                Interception::Yes(format!(
                    "a proxy's own response came inside the TLS session ({})",
                    facts.quote_field(mark)
                ))
            }
            (_, interception) => interception,
        };
        let response = facts.seen.response.as_ref();
        Self {
            interception,
            refusal,
            proxy_marks_its_own: response.is_some_and(|r| marks::proxy_marks_its_own(facts, r)),
            is_from_intermediary: response.is_some_and(marks::is_from_intermediary),
        }
    }

    /// A peer that refuses ALPN shows no chain, and a trial without ALPN may have seen one.
    pub(super) fn interception_after_trials(&self, facts: &Facts<'_>) -> Interception {
        let by_trial = facts.trials.iter().find_map(|trial| trial.intercepted);
        match by_trial.filter(|_| facts.seen.chain().is_none() && facts.alpn_refused()) {
            Some(true) => Interception::Yes("a handshake without ALPN was intercepted".into()),
            Some(false) => Interception::No,
            None => self.interception.clone(),
        }
    }
}
