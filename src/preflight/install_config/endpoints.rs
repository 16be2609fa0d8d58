//! The addresses that an install-config gives for a cloud's services.

use std::collections::HashSet;

use super::field::Field;
use super::remarks::Remarks;
use crate::config::profile::{Requirement, RunsOn};
use crate::model::{Scheme, Target};

/// The services that the installer calls by a Private Service Connect endpoint's own names.
const PRIVATE_SERVICES: &[&str] =
    &["cloudresourcemanager", "compute", "dns", "iam", "serviceusage", "storage"];

/// An address that takes the place of a service's public one.
pub struct Endpoint {
    service: String,
    target: Target,
    /// The field that gives it.
    path: String,
}

/// `field` is that of the platform with this name.
pub fn listed(platform: &str, field: &Field, remarks: &mut Remarks) -> Vec<Endpoint> {
    let (mut endpoints, mut names) = (Vec::new(), HashSet::new());
    for item in remarks.items(&field.get("serviceEndpoints")) {
        let name = item.get("name");
        let service = name.text().unwrap_or("endpoint");
        if !names.insert(service) && matches!(platform, "aws" | "ibmcloud") {
            remarks.refuse(&name, "repeats a service", "Keep one endpoint for each service.");
        }
        endpoints.extend(Endpoint::read(platform, service, item.get("url"), remarks));
    }
    let arm = field.get("armEndpoint");
    if platform == "azure" && arm.text().is_some() {
        if field.get("cloudName").text() != Some("AzureStackCloud") {
            let fix = format!("Remove {}, or set cloudName to AzureStackCloud.", arm.path);
            remarks.refuse(&arm, "is only for Azure Stack Hub", fix);
        }
        endpoints.extend(Endpoint::read(platform, "management", arm, remarks));
    }
    endpoints
}

/// With Google's `endpoint` the cluster keeps the usual names, which the installer points at the
/// endpoint in a private DNS zone. Only the installer calls the endpoint's own names, and only if
/// `clusterUseOnly` is explicitly false.
pub fn private_service_connect(endpoint: &Field, remarks: &mut Remarks) -> Vec<Requirement> {
    let Some(name) = endpoint.get("name").text() else { return Vec::new() };
    remarks.notes.push(format!(
        "With {} the cluster still calls the usual googleapis.com names. The installer points them \
         at the endpoint in a private DNS zone, which a proxy outside the cluster's network does \
         not see.",
        endpoint.path
    ));
    if endpoint.get("clusterUseOnly").text() != Some("false") {
        return Vec::new();
    }
    let need = |service: &&str| {
        let target = format!("{service}-{name}.p.googleapis.com").parse().ok()?;
        Some(Requirement {
            purpose: Some("Needed by the installer, when it takes the same route.".into()),
            optional: true,
            ..Requirement::new(format!("gcp-{service}-installer"), target)
        })
    };
    PRIVATE_SERVICES.iter().filter_map(need).collect()
}

/// Why the installer would refuse an endpoint's URL.
fn fault(platform: &str, url: &Target) -> Option<&'static str> {
    let version = url.path.trim_start_matches("/api").trim_end_matches('/').strip_prefix("/v");
    let is_version = version.is_some_and(|number| number.parse::<u32>().is_ok());
    match platform {
        "aws" | "ibmcloud" | "powervs" if url.scheme != Scheme::Https => Some("is not https://"),
        "aws" if url.path != "/" => Some("has a path or a query"),
        "ibmcloud" if url.path != "/" && !is_version => Some("has a path other than a version"),
        _ => None,
    }
}

impl Endpoint {
    fn read(platform: &str, service: &str, url: Field, remarks: &mut Remarks) -> Option<Self> {
        let target = url.text().and_then(|url| url.parse().ok());
        if let Some(problem) =
            target.as_ref().map_or(Some("is not a URL"), |it| fault(platform, it))
        {
            remarks.refuse(&url, problem, format!("Write {} as https://HOST.", url.path));
        }
        Some(Self { service: service.to_lowercase(), target: target?, path: url.path })
    }

    /// Keeps each entry's request and its answer. False if no entry is for this service.
    pub fn replace_in(&self, needs: &mut [Requirement]) -> bool {
        let mut found = false;
        for need in needs.iter_mut().filter(|need| need.service.as_ref() == Some(&self.service)) {
            let is_grpc = need.target.scheme == Scheme::Grpc;
            let scheme = if is_grpc { Scheme::Grpc } else { self.target.scheme };
            need.target = Target { scheme, path: need.target.path.clone(), ..self.target.clone() };
            need.purpose = need.purpose.take().map(|why| format!("{why} Set by {}.", self.path));
            need.domain = None;
            found = true;
        }
        found
    }

    /// In an isolated cloud the installer gives the bundle to the cloud's clients, whatever the
    /// policy: they then trust what a node does.
    pub fn need(&self, platform: &str, is_public_cloud: bool) -> Requirement {
        Requirement {
            purpose: Some(format!("Set by {}.", self.path)),
            runs_on: if is_public_cloud { RunsOn::Pod } else { RunsOn::Node },
            ..Requirement::new(format!("{platform}-{}-endpoint", self.service), self.target.clone())
        }
    }
}
