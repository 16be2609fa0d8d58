//! The cluster's proxy variables, as the installer makes and checks them
//! (pkg/asset/manifests/proxy.go and pkg/types/validation/installconfig.go).

use std::collections::BTreeSet;
use std::net::IpAddr;

use ipnet::IpNet;

use super::field::Field;
use super::remarks::Remarks;
use crate::client::no_proxy::range;
use crate::client::setting::Setting;
use crate::model::route::ProxySettings;
use crate::model::text::excerpt;
use crate::model::{Client, Host, Secret};
use crate::route::proxy_url::{self, ProxyUrlFlaw};
use crate::route::{is_loopback, lint};

struct Networks {
    machine: Vec<IpNet>,
    cluster: Vec<IpNet>,
    service: Vec<IpNet>,
}

/// `exempt` has the platform's own entries for NO_PROXY, and the internal API's name.
pub fn proxies(config: &Field, exempt: Vec<String>, remarks: &mut Remarks) -> ProxySettings {
    let networks = Networks::of(&config.get("networking"), remarks);
    let stanza = config.get("proxy");
    let mut variables = Vec::new();
    for (key, name, schemes) in [
        ("httpProxy", "HTTP_PROXY", &["http"][..]),
        ("httpsProxy", "HTTPS_PROXY", &["http", "https"]),
    ] {
        let field = stanza.get(key);
        if let Some(url) = remarks.text(&field) {
            let setting = Setting { name: name.into(), value: Secret::new(url), given: false };
            check_url(&field, &setting, schemes, &networks, remarks);
            variables.push((setting.name, setting.value));
        }
    }
    let own = own_entries(&stanza.get("noProxy"), remarks);
    match &variables[..] {
        [] if stanza.is_given() => {
            let fix = "Set proxy.httpProxy and proxy.httpsProxy, or remove the stanza.";
            remarks.refuse(&stanza, "has neither httpProxy nor httpsProxy", fix);
        }
        [(name, _)] if name == "HTTP_PROXY" => {
            remarks.notes.push("proxy.httpsProxy is not set, so all HTTPS goes direct.".into());
        }
        _ => {}
    }
    if !variables.is_empty() {
        let list = no_proxy(own, &networks, exempt);
        remarks.notes.push(format!("The cluster's NO_PROXY will be {list}"));
        variables.push(("NO_PROXY".into(), Secret::new(list)));
    }
    ProxySettings { variables, variables_from: remarks.file.clone(), ..ProxySettings::default() }
}

/// A name as Kubernetes takes it (RFC 1123), which is in lower case only.
pub fn is_dns_name(name: &str) -> bool {
    let is_label = |label: &str| {
        let is_allowed = |byte: u8| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'-');
        label.bytes().all(is_allowed) && !label.is_empty() && label.trim_matches('-') == label
    };
    name.len() <= 253 && name.split('.').all(is_label)
}

fn no_proxy(own: Vec<&str>, networks: &Networks, exempt: Vec<String>) -> String {
    if own == ["*"] {
        return "*".into();
    }
    let fixed = ["127.0.0.1", "localhost", ".svc", ".cluster.local"];
    // The network operator, which makes the list anew for the running cluster, drops this one.
    let machine = networks.machine.iter().filter(|range| range.to_string() != "0.0.0.0/0");
    let ranges = machine.chain(&networks.cluster).chain(&networks.service);
    let entries = fixed.into_iter().chain(own).map(String::from);
    let all: BTreeSet<String> = entries.chain(ranges.map(IpNet::to_string)).chain(exempt).collect();
    Vec::from_iter(all).join(",")
}

fn own_entries<'a>(field: &Field<'a>, remarks: &mut Remarks) -> Vec<&'a str> {
    let Some(list) = remarks.text(field) else { return Vec::new() };
    // A URL that was pasted in may have credentials.
    let entries = list.split(',').map(|entry| entry.rsplit('@').next().unwrap_or(entry).trim());
    let entries: Vec<&str> = entries.collect();
    let wrong = entries.iter().find(|entry| !is_entry(entry));
    let problem = match wrong {
        _ if list == "*" => None,
        _ if list.contains(' ') => Some("has a space in it".into()),
        Some(&"") => Some("has an empty entry".into()),
        Some(entry) => Some(format!("has `{}`, {}", excerpt(entry), fault(entry))),
        None => list.contains('@').then(|| "has an entry with credentials".into()),
    };
    if let Some(problem) = problem {
        remarks.refuse(field, &problem, no_proxy_fix(&entries));
    }
    entries.into_iter().filter(|entry| !entry.is_empty()).collect()
}

fn is_entry(entry: &str) -> bool {
    let name = entry.strip_prefix('.').unwrap_or(entry);
    is_dns_name(name.strip_suffix('.').unwrap_or(name))
        || entry.parse::<IpAddr>().is_ok()
        || range(entry).is_some()
}

fn fault(entry: &str) -> &'static str {
    match entry {
        _ if entry.contains('*') => "and wildcards are not allowed",
        _ if entry.contains("://") => "which is a URL",
        _ if entry.contains(':') && !entry.contains('/') => "and ports are not allowed",
        _ if is_entry(&entry.to_lowercase()) => "and upper-case letters are not allowed",
        _ => "which is not a host name, IP address or CIDR range",
    }
}

fn no_proxy_fix(entries: &[&str]) -> String {
    let meant = entries.iter().flat_map(|entry| lint::meaning(entry));
    let meant: Vec<String> = meant.filter(|entry| is_entry(entry)).collect();
    let rule = "In proxy.noProxy, write only lower-case names, .domains, IP addresses and CIDR \
                ranges, separated by commas";
    match meant.is_empty() {
        true => format!("{rule}."),
        false => format!("{rule}:\n  noProxy: {}", meant.join(",")),
    }
}

fn check_url(
    field: &Field,
    setting: &Setting,
    schemes: &[&str],
    networks: &Networks,
    remarks: &mut Remarks,
) {
    let path = &field.path;
    let scheme = setting.text().split_once("://").map(|(scheme, _)| scheme.to_ascii_lowercase());
    if !scheme.is_some_and(|scheme| schemes.contains(&&*scheme)) {
        let problem = format!("does not start with {}://", schemes.join(":// or "));
        let fix = format!("Start {path} with http://, and give the proxy's plain HTTP port.");
        return remarks.refuse(field, &problem, fix);
    }
    match proxy_url::parse(setting, Client::Go).map(|proxy| proxy.host) {
        Err(ProxyUrlFlaw::Unescaped) => {
            let fix = format!(
                "In the credentials of {path}, percent-encode each character except letters, \
                 digits and -._~ like this: %40 for @, %2F for /, %23 for #, %25 for %."
            );
            remarks.refuse(field, "has a user name or password that is not percent-encoded", fix);
        }
        Err(_) => {
            let fix = format!("Write {path} in this form:\n  http://USER:PASSWORD@HOST:PORT");
            remarks.refuse(field, "is not a valid URL", fix);
        }
        Ok(host) if is_loopback(&host) => {
            remarks
                .notes
                .push(format!("{path} is on loopback, which for a node is the node itself."));
        }
        // The machine network is a good place for a proxy, and the installer allows it.
        Ok(Host::Ip(address)) => {
            let inner =
                [("clusterNetwork", &networks.cluster), ("serviceNetwork", &networks.service)];
            for (key, ranges) in inner {
                let Some(range) = ranges.iter().find(|r| r.contains(&address)) else { continue };
                let problem = format!("has the address {address}, which is inside {key} {range}");
                let fix = format!("Give networking.{key} a range that does not contain {address}.");
                remarks.refuse(field, &problem, fix);
            }
        }
        Ok(Host::Name(_)) => {}
    }
}

impl Networks {
    /// Each has a list, an older form, and a default.
    fn of(networking: &Field, remarks: &mut Remarks) -> Self {
        let mut ranges = |key, old_key, default: &str| {
            let mut fields = remarks.items(&networking.get(key));
            let old = networking.get(old_key);
            if fields.is_empty() {
                fields = if old.text().is_some() { vec![old] } else { old.items() };
            }
            match fields.is_empty() {
                true => Vec::from_iter(range(default)),
                false => fields.into_iter().filter_map(|item| read_range(item, remarks)).collect(),
            }
        };
        Self {
            machine: ranges("machineNetwork", "machineCIDR", "10.0.0.0/16"),
            cluster: ranges("clusterNetwork", "clusterNetworks", "10.128.0.0/14"),
            service: ranges("serviceNetwork", "serviceCIDR", "172.30.0.0/16"),
        }
    }
}

fn read_range(item: Field, remarks: &mut Remarks) -> Option<IpNet> {
    let field = if item.text().is_some() { item } else { item.get("cidr") };
    let found = field.text().and_then(range);
    if found.is_none() {
        let fix = format!("Write {} as a CIDR range, such as 10.0.0.0/16.", field.path);
        remarks.refuse(&field, "is not a CIDR range", fix);
    }
    found
}
