//! The API of a platform that runs on the user's own servers: vCenter, Prism Central or Keystone.

use std::path::{Path, PathBuf};

use super::cloud::Platform;
use super::field::{Field, InstallConfigNode};
use super::remarks::Remarks;
use crate::config::profile::{Requirement, RunsOn, Verifies};
use crate::input::{self, Error, yaml};
use crate::model::text::excerpt;
use crate::model::{Host, Target};

const PURPOSE: &str = "Needed by the machine API, the cloud controller and the disk driver.";

pub struct OwnApi {
    pub need: Requirement,
    /// The bundle that its clients trust in place of the cluster's.
    pub roots: Option<PathBuf>,
}

/// `clouds` is OpenStack's clouds.yaml.
pub fn of(
    platform: &Platform,
    clouds: Option<&Path>,
    remarks: &mut Remarks,
) -> Result<Vec<OwnApi>, Error> {
    let field = &platform.field;
    let mut apis: Vec<_> = match platform.name.as_str() {
        "vsphere" => vcenters(field, remarks),
        "nutanix" => prism_central(field, remarks).into_iter().collect(),
        "openstack" | "powervc" => {
            keystone(&field.get("cloud"), clouds, remarks)?.into_iter().collect()
        }
        _ => Vec::new(),
    };
    apis.sort_by(|a, b| a.need.name.cmp(&b.need.name));
    apis.dedup_by(|a, b| a.need.name == b.need.name);
    Ok(apis)
}

/// The installer tells the cluster's clients not to verify vCenter (`insecure-flag`).
fn vcenters(vsphere: &Field, remarks: &mut Remarks) -> Vec<OwnApi> {
    let listed = remarks.items(&vsphere.get("vcenters"));
    let mut servers: Vec<_> = listed.iter().map(|it| (it.get("server"), it.get("port"))).collect();
    if servers.is_empty() {
        servers.push((vsphere.get("vCenter"), vsphere.get("port")));
    }
    let targets =
        servers.iter().filter_map(|(host, port)| address("tcp", host, port, 443, remarks));
    let api = |target| OwnApi {
        need: Requirement { verifies: Verifies::Nothing, ..need("vcenter", target) },
        roots: None,
    };
    targets.map(api).collect()
}

/// Its clients get additionalTrustBundle whatever the policy, and so trust what a node does.
fn prism_central(nutanix: &Field, remarks: &mut Remarks) -> Option<OwnApi> {
    let endpoint = nutanix.get("prismCentral").get("endpoint");
    let target = address("https", &endpoint.get("address"), &endpoint.get("port"), 9440, remarks)?;
    let need = Requirement { runs_on: RunsOn::Node, ..need("prism-central", target) };
    Some(OwnApi { need, roots: None })
}

fn keystone(
    cloud: &Field,
    clouds: Option<&Path>,
    remarks: &mut Remarks,
) -> Result<Option<OwnApi>, Error> {
    let name = cloud.text().unwrap_or_default();
    let mut found = None;
    if let Some(file) = clouds {
        let document: InstallConfigNode = yaml::parse(file, &input::read_text(file)?)?;
        let entry = Field::root(&document).get("clouds").get(name);
        let url = entry.get("auth").get("auth_url");
        if let Some(text) = url.text() {
            let target = text
                .parse()
                .map_err(|why| Error::at(file, url.line, format!("auth_url: {why}")))?;
            let roots = entry.get("cacert").text().map(|path| file.with_file_name("").join(path));
            found =
                Some(OwnApi { need: need("keystone", Target { login: None, ..target }), roots });
        }
    }
    if found.is_some() {
        let note =
            "Of OpenStack's APIs only Keystone is covered: listing the others needs credentials.";
        remarks.notes.push(note.into());
    } else {
        let summary = format!(
            "No clouds.yaml gives an auth_url for the cloud `{}`, so Keystone is not covered.",
            excerpt(name)
        );
        remarks.not_covered(cloud, summary, "Name the file that has it, with --clouds FILE.");
    }
    Ok(found)
}

/// `None` without a host, as in an agent-based install that leaves the platform's API out.
fn address(
    scheme: &str,
    host: &Field,
    port: &Field,
    default_port: u16,
    remarks: &mut Remarks,
) -> Option<Target> {
    let Ok(name) = remarks.text(host)?.parse::<Host>() else {
        let fix = format!("Write {} with no scheme, port or path.", host.path);
        remarks.refuse(host, "is not a host name or an address", fix);
        return None;
    };
    let number = port.text().filter(|text| *text != "0").map_or(Ok(default_port), str::parse);
    if number.is_err() {
        remarks.refuse(port, "is not a port", format!("Write {} as a number.", port.path));
    }
    format!("{scheme}://{name}:{}", number.ok()?).parse().ok()
}

fn need(kind: &str, target: Target) -> Requirement {
    let name = format!("{kind}-{}", target.host);
    Requirement { purpose: Some(PURPOSE.into()), ..Requirement::new(name, target) }
}
