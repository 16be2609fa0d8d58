//! `oidc`, `rbac` and `cluster`, and the flags with which `check` asks a cluster for its settings.

use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::time::Duration;

use super::Output;
use crate::cluster::egress::{self, Egress, WorkloadName};
use crate::config::identity::{IdentityKeys, ServerKeys};
use crate::config::keys::Keys;
use crate::config::{Environment, Settings, values};
use crate::input::Error;
use crate::model::identity::{Issuer, RequiredAccess};
use crate::model::probe::DEFAULT_DEADLINE;
use crate::model::secret::SecretPath;
use crate::model::{Check, Client, Code, Probe, Severity, Status, Workload};

#[derive(clap::Args)]
pub struct OidcArgs {
    /// The issuer's URL, exactly as the cluster's serviceAccountIssuer has it
    issuer: Issuer,
    /// A PEM file with the cluster's signing key, which must be among the published keys
    #[arg(long, value_name = "FILE")]
    signing_key: Option<SecretPath>,
    /// A projected token, whose issuer, audience, expiry and signature are checked
    #[arg(long, value_name = "FILE")]
    token: Option<SecretPath>,
    /// The audience that the token must have, such as openshift or sts.amazonaws.com
    #[arg(long, requires = "token")]
    audience: Option<String>,
    #[command(flatten)]
    settings: Settings,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct RbacArgs {
    /// Files or folders whose roles and +kubebuilder:rbac markers are linted; - is standard input
    #[arg(value_name = "PATH", required_unless_present = "need", value_parser = path)]
    paths: Vec<PathBuf>,
    /// Ask the API server about this permission: VERB[,VERB]:RESOURCE[.GROUP][/SUBRESOURCE][:NAME]
    #[arg(long, value_name = "VERB:RESOURCE", num_args = 1..)]
    need: Vec<RequiredAccess>,
    /// The user to check, such as system:serviceaccount:NAMESPACE:NAME [default: the caller]
    #[arg(long = "as", value_name = "USER", requires = "need")]
    user: Option<String>,
    /// An extra group of that user, besides those that its name implies
    #[arg(long, value_name = "GROUP", requires = "user")]
    as_group: Vec<String>,
    /// The namespace in which the permissions are needed [default: all namespaces]
    #[arg(long, short, requires = "need")]
    namespace: Option<String>,
    #[command(flatten)]
    server: ApiServerArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
pub struct ClusterArgs {
    /// Files or folders of manifests to compare with the live objects; - is standard input
    #[arg(long, value_name = "PATH", required = true, num_args = 1.., value_parser = path)]
    manifests: Vec<PathBuf>,
    /// The ClusterOperator whose relatedObjects must cover the manifests
    #[arg(long, value_name = "NAME")]
    operator: Option<String>,
    /// The namespace of manifests that do not name one
    #[arg(long, short)]
    namespace: Option<String>,
    #[command(flatten)]
    server: ApiServerArgs,
    #[command(flatten)]
    output: Output,
}

#[derive(clap::Args)]
#[command(next_help_heading = "The cluster")]
pub struct ClusterSource {
    /// Take the proxy, NO_PROXY and trusted CA from OpenShift's proxy/cluster object
    #[arg(long, conflicts_with = "from_workload")]
    from_cluster: bool,
    /// Take the proxy settings and trusted CAs from a container of a pod, Deployment or the like
    #[arg(long, value_name = "NAMESPACE/[KIND/]NAME[/CONTAINER]")]
    from_workload: Option<WorkloadName>,
    #[command(flatten)]
    server: ServerKeys,
}

#[derive(clap::Args)]
struct ApiServerArgs {
    #[command(flatten)]
    server: ServerKeys,
    /// The timeout for all requests to the API server together [default: 10s]
    #[arg(long, value_name = "TIME", value_parser = values::time)]
    deadline: Option<Duration>,
}

impl OidcArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let Self { issuer, signing_key, token, audience, settings, output } = self;
        let keys =
            IdentityKeys { oidc: Some(issuer), signing_key, token, audience, ..Default::default() };
        run(&[keys], &settings.workload(&super::environment()), &output).await
    }
}

impl RbacArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let (server, workload) = self.server.split();
        let lint = IdentityKeys { rbac: given(self.paths), ..Default::default() };
        let review = IdentityKeys {
            need: given(self.need),
            r#as: self.user,
            as_group: given(self.as_group),
            namespace: self.namespace,
            server,
            ..Default::default()
        };
        run(&[lint, review], &workload, &self.output).await
    }
}

impl ClusterArgs {
    pub async fn run(self) -> Result<ExitCode, Error> {
        let Self { manifests, operator, namespace, server, output } = self;
        let (server, workload) = server.split();
        let keys = IdentityKeys {
            manifests: Some(manifests),
            operator,
            namespace,
            server,
            ..Default::default()
        };
        run(&[keys], &workload, &output).await
    }
}

impl ClusterSource {
    /// With notes on what was not seen. `None` where neither flag is given.
    pub async fn environment(
        &self,
        client: Option<Client>,
    ) -> Result<Option<(Environment, Vec<String>)>, Error> {
        let server = self.server.api_server(Path::new(""), DEFAULT_DEADLINE);
        let Egress { variables, from, roots, program, mut notes } = match &self.from_workload {
            Some(workload) => egress::of_workload(&server, workload, client).await?,
            None if self.from_cluster => egress::of_cluster(&server).await?,
            None if self.server.is_empty() => return Ok(None),
            None => {
                return Err(Error::new(
                    "--kubeconfig and --context go with --from-cluster or --from-workload; for a \
                     config's probes, use the keys `kubeconfig` and `context`",
                ));
            }
        };
        notes.push(format!(
            "The settings are from {from}, but the probe ran from this host. A pod's own network \
             and name servers were not tested; --pid on its node does that."
        ));
        let (roots, program) = (Some(roots), program.map(Arc::new));
        Ok(Some((Environment { variables, from, roots, program, ..Environment::default() }, notes)))
    }
}

impl ApiServerArgs {
    fn split(self) -> (ServerKeys, Arc<Workload>) {
        let deadline = self.deadline.unwrap_or(DEFAULT_DEADLINE);
        (self.server, Arc::new(Workload { deadline, ..Workload::default() }))
    }
}

async fn run(
    checks: &[IdentityKeys],
    workload: &Arc<Workload>,
    output: &Output,
) -> Result<ExitCode, Error> {
    let mut probes = Vec::new();
    for keys in checks {
        let check = keys.check(Path::new(""), workload).map_err(Error::new)?;
        let probe = check.map(|check| Probe::new(check.target(), Check::Identity(check.into())));
        probes.extend(probe.map(|probe| Probe { read_limit: workload.deadline, ..probe }));
    }
    let mut report = output.probe(&probes).await;
    // A failure's line shows its cause, but how much was checked and skipped still matters.
    let failed = report.results.iter().filter(|result| result.status == Status::Fail);
    let counted = failed.filter(|result| result.route.is_none());
    report.notes.extend(
        counted
            .filter_map(|result| Some(format!("{}: {}.", result.name, result.outcome.as_ref()?))),
    );
    // What the daemon would report and retry is a usage error here.
    let mut findings = report.results.iter().flat_map(|result| &result.findings);
    match findings.find(|it| it.code == Code::ProbeCannotRun && it.severity == Severity::Fail) {
        Some(unusable) => Err(Error::new(unusable.evidence.join("; "))),
        None => Ok(output.print(&report)),
    }
}

fn path(text: &str) -> Result<PathBuf, &'static str> {
    match text {
        "" => Err("expected a file or a folder"),
        "-" => Ok("/dev/stdin".into()),
        path => Ok(path.into()),
    }
}

fn given<T>(values: Vec<T>) -> Option<Vec<T>> {
    (!values.is_empty()).then_some(values)
}
