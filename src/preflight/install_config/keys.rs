//! Misspelt and misplaced keys, which the installer logs once and then ignores. Only those that
//! affect egress are looked for, since each release adds others.

use super::field::Field;
use super::remarks::Remarks;
use crate::model::text::list;

pub const PLATFORMS: &[&str] = &[
    "alibabacloud",
    "aws",
    "azure",
    "baremetal",
    "external",
    "gcp",
    "ibmcloud",
    "libvirt",
    "none",
    "nutanix",
    "openstack",
    "ovirt",
    "powervc",
    "powervs",
    "vsphere",
];
const PROXY: &[&str] = &["httpProxy", "httpsProxy", "noProxy"];
const MIRROR: &[&str] = &["source", "mirrors", "sourcePolicy"];

/// Keys, and the places where they belong. The empty place is the top of the file.
const PLACES: &[(&[&str], &[&str])] = &[
    (
        &[
            "proxy",
            "additionalTrustBundle",
            "additionalTrustBundlePolicy",
            "imageDigestSources",
            "imageContentSources",
            "credentialsMode",
            "fips",
            "publish",
            "networking",
            "pullSecret",
        ],
        &[""],
    ),
    (PROXY, &["proxy"]),
    (&["machineNetwork", "clusterNetwork", "clusterNetworks", "serviceNetwork"], &["networking"]),
    (
        &["serviceEndpoints"],
        &["platform.aws", "platform.gcp", "platform.ibmcloud", "platform.powervs"],
    ),
    (&["cloudName", "armEndpoint"], &["platform.azure"]),
    (&["vcenters", "vCenter"], &["platform.vsphere"]),
    (&["prismCentral"], &["platform.nutanix"]),
    (&["additionalNTPServers"], &["platform.baremetal"]),
];

/// What other OpenShift files call the same setting.
const OTHER_NAMES: &[(&str, &str)] = &[
    ("imageDigestMirrors", "imageDigestSources"),
    ("imageContentSourcePolicy", "imageDigestSources"),
    ("repositoryDigestMirrors", "imageDigestSources"),
    ("trustedCA", "additionalTrustBundle"),
    ("additionalTrustedCA", "additionalTrustBundle"),
    ("additionalNTPSources", "additionalNTPServers"),
];

/// Their keys are the user's own, or another program's.
const FREE_MAPS: &[&str] =
    &["metadata", "userTags", "clusterOSImageProperties", "networkConfig", "pullSecret"];

pub fn check(holder: &Field, remarks: &mut Remarks) {
    for item in holder.items() {
        check(&item, remarks);
    }
    for (key, field) in holder.entries() {
        match mistake(&holder.path, key) {
            Some(fix) => remarks.ignored(&field, &fix),
            None if is_among(key, FREE_MAPS) => {}
            None => check(&field, remarks),
        }
    }
}

/// The fix, where the installer does not read this key in this place.
fn mistake(place: &str, key: &str) -> Option<String> {
    let all = all_keys_at(place);
    if all.is_some_and(|all| is_among(key, all)) {
        return None;
    }
    let Some((meant, places)) = meant(key) else {
        return all.map(|all| format!("Correct or remove it. The keys here are {}.", list(all)));
    };
    let home = match places {
        [""] => "to the top level of the file".into(),
        _ => format!("under {}", places.join(" or ")),
    };
    match (meant.eq_ignore_ascii_case(key), is_among(place, places)) {
        (true, true) => None,
        (true, false) => Some(format!("Move it {home}.")),
        (false, true) => Some(format!("Rename it to {meant}.")),
        (false, false) => Some(format!("Rename it to {meant}, and move it {home}.")),
    }
}

/// For the places that have few keys.
fn all_keys_at(place: &str) -> Option<&'static [&'static str]> {
    let place = place.to_ascii_lowercase();
    let list = place.strip_suffix(']').and_then(|item| item.rsplit_once('[')).map(|(list, _)| list);
    match (place.as_str(), list) {
        ("proxy", _) => Some(PROXY),
        ("platform", _) => Some(PLATFORMS),
        (_, Some("imagedigestsources" | "imagecontentsources")) => Some(MIRROR),
        _ => None,
    }
}

/// The nearest key, if one is near, with its places.
fn meant(key: &str) -> Option<(&'static str, &'static [&'static str])> {
    const LONGEST: usize = 40;
    let other = OTHER_NAMES.iter().find(|(other, _)| other.eq_ignore_ascii_case(key));
    let key = other.map_or(key, |(_, own)| own);
    let key: String = key.chars().take(LONGEST).filter(char::is_ascii_alphanumeric).collect();
    let key = key.to_ascii_lowercase();
    let known = PLACES.iter().flat_map(|(keys, places)| keys.iter().map(|known| (*known, *places)));
    let near = known.filter_map(|(known, places)| {
        let allowed = (known.len() / 5).min(2);
        let edits = (known.len().abs_diff(key.len()) <= allowed)
            .then(|| strsim::osa_distance(&key, &known.to_ascii_lowercase()))?;
        (edits <= allowed).then_some((edits, known, places))
    });
    near.min().map(|(_, known, places)| (known, places))
}

fn is_among(name: &str, names: &[&str]) -> bool {
    names.iter().any(|known| known.eq_ignore_ascii_case(name))
}
