//! The route of gRPC's C core, which the Python, C++, Ruby and PHP libraries use. It shares
//! no rule with their HTTP clients. grpc-go picks its proxy as net/http does.

use super::proxy_url;
use crate::client::no_proxy::range;
use crate::client::setting::{self, ProxyVariable, Setting};
use crate::model::route::{ProxyScheme, ProxySettings, Route};
use crate::model::{Client, Host, Target};

/// The route, and the reason for it.
pub fn core_route(settings: &ProxySettings, target: &Target) -> (Route, String) {
    let direct = |reason: String| (Route::Direct, reason);
    let proxy = setting::proxy(settings, || {
        first(settings, &[ProxyVariable::Grpc, ProxyVariable::Https, ProxyVariable::Http])
            .filter(Setting::is_set)
    });
    let Some(proxy) = proxy else {
        return direct(
            "it reads only grpc_proxy, https_proxy and http_proxy, in lower case".into(),
        );
    };
    let has_scheme = proxy.given || proxy.text().starts_with("http://");
    let url = match proxy_url::parse(&proxy, Client::Curl) {
        Ok(url) if has_scheme && url.scheme == ProxyScheme::Http => url,
        _ => return direct(format!("it ignores {}, which is not a valid http:// URL", proxy.name)),
    };
    match setting::no_proxy(settings, || {
        first(settings, &[ProxyVariable::NoGrpc, ProxyVariable::No])
    }) {
        Some(list) if exempts(list.text(), &target.host) => direct(format!(
            "an entry of {} matches, since any suffix of the name counts",
            list.name
        )),
        Some(list) => {
            (Route::Proxy(url), format!("by its rules, nothing in {} matches", list.name))
        }
        None => {
            let reason = format!("{} is set, and no_proxy in lower case is not", proxy.name);
            (Route::Proxy(url), reason)
        }
    }
}

/// The first that is set wins, even if it is empty.
fn first(settings: &ProxySettings, kinds: &[ProxyVariable]) -> Option<Setting> {
    kinds.iter().find_map(|kind| setting::named(settings, kind.lower()))
}

fn exempts(list: &str, host: &Host) -> bool {
    let name = host.bare();
    list.split(',').filter(|entry| !entry.is_empty()).map(str::trim).any(|entry| {
        name.ends_with(&entry.to_ascii_lowercase())
            || matches!((host, range(entry)), (Host::Ip(ip), Some(range)) if range.contains(ip))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::setting::settings_of;

    #[test]
    fn the_c_core_reads_lower_case_names_and_http_proxies_only() {
        const PROXY: &str = "https_proxy=http://p.test:1";
        for (lines, is_proxied) in [
            (&["HTTPS_PROXY=http://p.test:1"][..], false),
            (&["http_proxy=http://p.test:1"], true),
            (&["https_proxy=https://p.test:1"], false),
            (&["https_proxy=p.test:1"], false),
            (&[PROXY, "grpc_proxy="], false),
            (&[PROXY, "NO_PROXY=api.test"], true),
            (&[PROXY, "no_proxy=*"], true),
            (&[PROXY, "no_proxy=pi.test"], false),
            (&[PROXY, "no_proxy=api.test", "no_grpc_proxy=b.test"], true),
        ] {
            let (route, _) = core_route(&settings_of(lines), &"grpc://api.test".parse().unwrap());
            assert_eq!(route.proxy().is_some(), is_proxied, "{lines:?}");
        }
    }
}
