//! The probes of a preflight, each with the route and the roots of the part that needs it.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::cloud::{self, Platform};
use super::field::{Field, starts_a_block};
use super::mirrors::{Mirrors, Release};
use super::network::{self, is_dns_name};
use super::own_api::{self, OwnApi};
use super::remarks::Remarks;
use super::{keys, release_image, time_servers};
use crate::client::no_proxy;
use crate::config::profile::{self, Condition, Profile, Requirement, RunsOn, Values, Verifies};
use crate::input::{Error, pasted_values};
use crate::model::route::Via;
use crate::model::time::TimeCheck;
use crate::model::trust::Roots;
use crate::model::{
    Check, Client, ClientChoice, Finding, NetworkCheck, Probe, Scheme, Target, Workload,
};
use crate::route;

const MAX_PROBES: usize = 1_000;
/// Linux starts no program with a longer variable.
const MAX_NO_PROXY_KIB: usize = 128;

/// What the command adds to the file.
#[derive(Default)]
pub struct PlanOptions {
    /// Deadlines, and the roots that count as public. Its proxies and own roots are not used.
    pub workload: Workload,
    pub profiles: Vec<Profile>,
    pub set: Values,
    pub agent_config: Option<PathBuf>,
    /// OpenStack's clouds.yaml.
    pub clouds: Option<PathBuf>,
    pub release_image: Option<Target>,
}

pub struct Plan {
    pub file: String,
    pub steps: Vec<PlannedProbe>,
    pub time_servers: Vec<TimeCheck>,
    /// Groups of steps, by name, of which one that works is enough.
    pub alternatives: Vec<Vec<String>>,
    /// About the file itself.
    pub findings: Vec<Finding>,
    pub notes: Vec<String>,
    pub bundle: Option<TrustBundle>,
    /// The entries of proxy.noProxy, as against those that the installer adds.
    pub own_no_proxy: Vec<String>,
    /// `apps.demo.example.com`.
    pub apps_domain: Option<String>,
}

pub struct PlannedProbe {
    pub need: Requirement,
    pub workload: Arc<Workload>,
    pub extent: Extent,
    /// The install-config has made it optional, so it is left out of the network request.
    pub waived: bool,
}

/// How much of a step can be done before the cluster is there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Probe,
    /// Its route is checked. It is the cluster's own, or cannot be reached from this host.
    Route,
    /// Its domain goes into the network request. No host in it is known yet.
    Request,
}

/// `additionalTrustBundle`.
pub struct TrustBundle {
    pub pem: Arc<[u8]>,
    /// The line of its key.
    pub line: u64,
    /// Whether its lines are the file's next ones.
    pub is_block: bool,
    pub reaches_pods: bool,
}

/// The cluster's two kinds of client.
struct Workloads {
    node: Arc<Workload>,
    pod: Arc<Workload>,
}

impl Plan {
    pub(super) fn of(
        config: &Field,
        file: &Path,
        text: &str,
        mut options: PlanOptions,
    ) -> Result<Self, Error> {
        let mut remarks = Remarks { file: file.display().to_string(), ..Remarks::default() };
        let own_no_proxy = own_no_proxy(config, &remarks.file)?;
        keys::check(config, &mut remarks);
        let (agent_config, deadline) = (options.agent_config.as_deref(), options.workload.deadline);
        let time_servers = time_servers::read(config, file, agent_config, deadline)?;
        let (platform, mirrors) = (Platform::of(config), Mirrors::of(config, &mut remarks));
        let domain = cluster_domain(config, &mut remarks);
        let mut exempt = platform.exempt();
        exempt.extend(domain.iter().map(|domain| format!("api-int.{domain}")));
        let bundle = trust_bundle(config, text, &mut remarks);
        let workload = Workload {
            proxies: network::proxies(config, exempt, &mut remarks),
            choice: ClientChoice::of(Some(Client::Go)),
            fips: config.get("fips").text() == Some("true"),
            ..options.workload
        };
        let workloads = Workloads::of(workload, bundle.as_ref());
        let apps_domain = domain.map(|domain| format!("apps.{domain}"));

        let public = profile::needs(&[Profile::load("openshift", None)?], &Values::new())?;
        let mut needs = platform.needs(&mut options.set, &mut remarks)?;
        needs.extend(mirrors.needs(&public));
        needs.extend(profile::needs(&options.profiles, &options.set)?);
        let own_apis = own_api::of(&platform, options.clouds.as_deref(), &mut remarks)?;
        let mut steps: Vec<_> =
            own_apis.into_iter().map(|api| workloads.own_api(api, &mut remarks)).collect();
        steps.extend(needs.into_iter().map(|need| workloads.step(need)));
        if let Some(image) = &options.release_image {
            let pull = release_image::settings(config, file)?;
            let workload = Arc::new(Workload { pull, ..Workload::clone(&workloads.node) });
            let step = |need| PlannedProbe { workload: workload.clone(), ..workloads.step(need) };
            steps.extend(release_image::needs(image, &mirrors).into_iter().map(step));
        }
        check_size_and_names(&steps, &public, &remarks.file)?;
        let mut alternatives = mirrors.alternatives(&public);
        steps.extend(
            public.into_iter().filter_map(|need| unless_mirrored(workloads.step(need), &mirrors)),
        );
        alternatives.extend(groups(&steps));
        for step in &mut steps {
            if let Some(reason) = step.need.unless.and_then(|it| reason_to_waive(it, config)) {
                step.waive(reason);
            }
        }
        remarks.notes.extend(notes(&steps, &mirrors));
        remarks.notes.extend(pasted_values::warning(file, text).map(|it| it.to_string()));
        let routes = route_checks(&platform, apps_domain.as_deref());
        steps.extend(
            routes.map(|need| PlannedProbe { extent: Extent::Route, ..workloads.step(need) }),
        );

        let Remarks { file, findings, notes } = remarks;
        Ok(Self {
            file,
            steps,
            time_servers,
            alternatives,
            findings,
            notes,
            bundle,
            own_no_proxy,
            apps_domain,
        })
    }

    /// One for each step, then for each NTP server. A dry run has only the steps, as routes.
    pub fn probes(&self, dry_run: bool) -> Vec<Probe> {
        let probe = |step: &PlannedProbe| {
            let mut probe = step.as_sent().probe(&step.workload);
            if dry_run || step.extent != Extent::Probe {
                let check = NetworkCheck::new(step.need.target.clone(), step.workload.clone());
                probe.check = Check::Route(check);
            }
            probe
        };
        let times = self.time_servers.iter().filter(|_| !dry_run).map(TimeCheck::probe);
        self.steps.iter().map(probe).chain(times).collect()
    }
}

impl PlannedProbe {
    /// A host that the probe cannot verify is listed as `tcp://`, and sent more than that.
    fn as_sent(&self) -> Requirement {
        let mut need = self.need.clone();
        if need.verifies != Verifies::Roots {
            need.target = Target { scheme: Scheme::Https, path: "/".into(), ..need.target };
        }
        need
    }

    fn waive(&mut self, reason: &str) {
        let purpose =
            self.need.purpose.iter().cloned().chain([format!("Optional here: {reason}.")]);
        self.need.purpose = Some(purpose.collect::<Vec<_>>().join(" "));
        (self.need.optional, self.waived) = (true, true);
    }
}

impl Workloads {
    fn of(workload: Workload, bundle: Option<&TrustBundle>) -> Self {
        let trusting = |bundle: Option<&TrustBundle>| {
            let mut workload = workload.clone();
            workload.trust.roots = Roots::Inline {
                label: "additionalTrustBundle".into(),
                pem: bundle.map(|bundle| bundle.pem.clone()),
                with_public: true,
            };
            Arc::new(workload)
        };
        Self { node: trusting(bundle), pod: trusting(bundle.filter(|bundle| bundle.reaches_pods)) }
    }

    fn step(&self, need: Requirement) -> PlannedProbe {
        let workload = if need.runs_on == RunsOn::Node { &self.node } else { &self.pod };
        let extent =
            if cloud::is_yet_to_be_created(&need) { Extent::Request } else { Extent::Probe };
        PlannedProbe { need, workload: workload.clone(), extent, waived: false }
    }

    fn own_api(&self, OwnApi { need, roots }: OwnApi, remarks: &mut Remarks) -> PlannedProbe {
        let mut step = self.step(need);
        if let Some(file) = roots {
            Arc::make_mut(&mut step.workload).trust.roots = Roots::File(file);
        }
        let routing = route::resolve(&step.workload.proxies, &step.need.target, Client::Go);
        if routing.chosen().via() == Via::Proxy {
            remarks.notes.push(format!(
                "The cluster will call its platform's API, {}, through the proxy. Unless that is \
                 intended, add it to proxy.noProxy.",
                step.need.target.host
            ));
        }
        step
    }
}

fn own_no_proxy(config: &Field, file: &str) -> Result<Vec<String>, Error> {
    let field = config.get("proxy").get("noProxy");
    let list = field.text().unwrap_or_default();
    if list.len() > MAX_NO_PROXY_KIB << 10 {
        let message = format!("proxy.noProxy is longer than the limit of {MAX_NO_PROXY_KIB} KiB");
        return Err(Error::at(file.as_ref(), field.line, message));
    }
    Ok(no_proxy::entries(list).map(String::from).collect())
}

fn check_size_and_names(
    steps: &[PlannedProbe],
    public: &[Requirement],
    file: &str,
) -> Result<(), Error> {
    let (needs, mut names) = (steps.iter().map(|step| &step.need), HashSet::new());
    let problem = match public.iter().chain(needs).find(|need| !names.insert(&need.name)) {
        _ if steps.len() > MAX_PROBES => {
            format!("more than {MAX_PROBES} mirrors, endpoints and profile entries")
        }
        Some(need) => {
            format!("its plan has a probe named `{}`, and a --profile has one too", need.name)
        }
        None => return Ok(()),
    };
    Err(Error::in_file(file.as_ref(), problem))
}

/// An install from a mirror is meant to work with no access to Red Hat at all.
fn unless_mirrored(mut step: PlannedProbe, mirrors: &Mirrors) -> Option<PlannedProbe> {
    if step.need.registry.as_ref().is_some_and(|registry| mirrors.replace(registry)) {
        return None;
    }
    if mirrors.release() == Release::Mirrored {
        step.waive("the release comes from a mirror");
    }
    Some(step)
}

/// The names of the steps that share a `one_of`.
fn groups(steps: &[PlannedProbe]) -> Vec<Vec<String>> {
    let mut groups = BTreeMap::<_, Vec<_>>::new();
    for need in steps.iter().map(|step| &step.need).filter(|need| !need.optional) {
        need.one_of
            .iter()
            .for_each(|group| groups.entry(group).or_default().push(need.name.clone()));
    }
    groups.into_values().collect()
}

fn reason_to_waive(condition: Condition, config: &Field) -> Option<&'static str> {
    let is_private = config.get("publish").text() == Some("Internal");
    match condition {
        Condition::ManualCredentials => (config.get("credentialsMode").text() == Some("Manual"))
            .then_some("credentialsMode is Manual"),
        Condition::PrivateCluster => is_private.then_some("publish is Internal"),
        Condition::PublicCluster => (!is_private).then_some("publish is not Internal"),
    }
}

fn notes(steps: &[PlannedProbe], mirrors: &Mirrors) -> impl Iterator<Item = String> {
    let partly = (mirrors.release() == Release::PartlyMirrored).then(|| {
        "Only part of the release is mirrored, so Quay is still needed. A release has two \
         repositories, such as ocp-release and ocp-v4.0-art-dev."
            .into()
    });
    let unprobed = steps.iter().filter(|step| step.extent == Extent::Request);
    let unprobed = unprobed.filter_map(|step| step.need.domain.as_ref()).map(|domain| {
        format!(
            "No host under {domain} was probed, so it is always in the request. To probe one, add \
             --set storage_account=NAME."
        )
    });
    partly.into_iter().chain(unprobed)
}

fn route_checks(
    platform: &Platform,
    apps_domain: Option<&str>,
) -> impl Iterator<Item = Requirement> {
    let metadata = platform.metadata_hosts().iter().zip(["metadata", "metadata-by-name"]);
    let metadata = metadata.map(|(host, name)| {
        (name, format!("http://{host}/"), "machines in a cloud, for their identity")
    });
    let routes = [
        ("apps-oauth", "oauth-openshift", "the authentication operator's health check"),
        ("apps-console", "console-openshift-console", "the console operator's health check"),
        ("apps-canary", "canary-openshift-ingress-canary", "the ingress operator's health check"),
    ];
    let routes = routes.into_iter().filter_map(move |(name, host, who)| {
        Some((name, format!("https://{host}.{}/", apps_domain?), who))
    });
    metadata.chain(routes).filter_map(|(name, url, who)| {
        Some(Requirement {
            purpose: Some(format!("Needed by {who}.")),
            ..Requirement::new(name, url.parse().ok()?)
        })
    })
}

fn cluster_domain(config: &Field, remarks: &mut Remarks) -> Option<String> {
    let parts = [config.get("metadata").get("name"), config.get("baseDomain")].map(|field| {
        let name =
            field.text().map(|name| name.trim_end_matches('.')).filter(|name| is_dns_name(name));
        if name.is_none() {
            let problem = if field.is_given() { "is not a DNS name" } else { "is missing" };
            let fix = format!(
                "Set {} to a name of lower-case letters, digits, dashes and dots.",
                field.path
            );
            remarks.refuse(&field, problem, fix);
        }
        name
    });
    Some(format!("{}.{}", parts[0]?, parts[1]?))
}

fn trust_bundle(config: &Field, text: &str, remarks: &mut Remarks) -> Option<TrustBundle> {
    let (field, policy) =
        (config.get("additionalTrustBundle"), config.get("additionalTrustBundlePolicy"));
    if !matches!(policy.text(), None | Some("Proxyonly" | "Always")) {
        let fix = "Set additionalTrustBundlePolicy to exactly Always or Proxyonly.";
        remarks.refuse(&policy, "is neither Always nor Proxyonly", fix);
    }
    let pem = remarks.text(&field)?.as_bytes().into();
    let reaches_pods = config.get("proxy").is_given() || policy.text() == Some("Always");
    if !reaches_pods {
        let note = "Only the nodes get additionalTrustBundle: pods get it with a proxy stanza, or \
                    with additionalTrustBundlePolicy: Always.";
        remarks.notes.push(note.into());
    }
    Some(TrustBundle {
        pem,
        line: field.line,
        is_block: starts_a_block(text, field.line),
        reaches_pods,
    })
}
