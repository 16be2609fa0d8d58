//! The API server's address and the credentials, found as kubectl finds them. kube's own loader
//! reads NO_PROXY by other rules, so it only parses and merges the files.

use std::env;
use std::path::{Path, PathBuf};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::HeaderValue;
use kube::Config;
use kube::config::{AuthInfo, Cluster, Kubeconfig, KubeconfigError};
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use secrecy::ExposeSecret;

use crate::client::setting;
use crate::input::tree::Node;
use crate::input::{self, Error, yaml};
use crate::model::identity::ApiServer;
use crate::model::route::{Proxy, ProxySettings};
use crate::model::{Client, Secret, Target};
use crate::route;

/// In kubectl's order: the flag, `KUBECONFIG`, `~/.kube/config`, the pod's service account.
pub fn load(server: &ApiServer) -> Result<(Config, Option<Proxy>), Error> {
    let files = files(server);
    let (mut config, proxy) = match files.first() {
        Some(first) => {
            let merged = files.iter().try_fold(Kubeconfig::default(), |merged, file| {
                let next = Kubeconfig::read_from(file).and_then(|next| merged.merge(next));
                next.map_err(|error| match (error, &server.kubeconfig) {
                    (KubeconfigError::ReadConfig(why, _), Some(named)) => {
                        Error::in_secret(named, "kubeconfig", why)
                    }
                    (error, _) => unreadable(file, error),
                })
            })?;
            of_context(merged, server.context.clone()).map_err(|why| Error::in_file(first, why))?
        }
        None if server.context.is_some() => {
            return Err(Error::new("a context is named, but there is no kubeconfig"));
        }
        None => (in_cluster()?, None),
    };
    // kube would read the CA and the token again each minute, on the runtime thread.
    config.root_cert_file = None;
    read_token(&mut config.auth_info)?;
    // kube panics on a token that cannot be sent in a header.
    let token = config.auth_info.token.as_ref();
    if token.is_some_and(|token| HeaderValue::from_str(token.expose_secret()).is_err()) {
        let why = "the user's token has a line break or a character that is not ASCII, such as a \
                   typographic quote; copy it again";
        return Err(files.first().map_or(Error::new(why), |file| Error::in_file(file, why)));
    }
    Ok((config, proxy))
}

fn in_cluster() -> Result<Config, Error> {
    Config::incluster().map_err(|error| {
        Error::new(format!(
            "found no cluster: give --kubeconfig or set KUBECONFIG, or run in a pod that has a \
             service account token ({error})"
        ))
    })
}

fn of_context(all: Kubeconfig, name: Option<String>) -> Result<(Config, Option<Proxy>), String> {
    let name = name.or(all.current_context).filter(|name| !name.is_empty());
    let name = name.ok_or("no current context; name one with --context")?;
    let context = all.contexts.into_iter().find(|it| it.name == name).and_then(|it| it.context);
    let context = context.ok_or(format!("no context `{name}`"))?;
    let cluster = all.clusters.into_iter().find(|it| it.name == context.cluster);
    let cluster =
        cluster.and_then(|it| it.cluster).ok_or(format!("no cluster `{}`", context.cluster))?;
    let user = all.auth_infos.into_iter().find(|it| Some(&it.name) == context.user.as_ref());

    let no_url = || format!("the server of cluster `{}` is not an https:// URL", context.cluster);
    let url = given(&cluster.server).filter(|url| url.contains("://")).ok_or_else(no_url)?;
    let target: Target = url.parse().map_err(|_| no_url())?;
    let mut config = Config::new(url.parse().map_err(|_| no_url())?);
    config.default_namespace = given(&context.namespace).unwrap_or("default").into();
    config.root_cert = authority(&cluster)?;
    config.accept_invalid_certs = cluster.insecure_skip_tls_verify == Some(true);
    config.tls_server_name = given(&cluster.tls_server_name).map(String::from);
    config.auth_info = user.and_then(|it| it.auth_info).unwrap_or_default();
    if let Some(plugin) = config.auth_info.exec.as_mut().filter(|it| it.provide_cluster_info) {
        plugin.cluster = Some((&cluster).try_into().map_err(|error| format!("{error}"))?);
    }
    Ok((config, proxy(given(&cluster.proxy_url), &target)?))
}

fn authority(cluster: &Cluster) -> Result<Option<Vec<Vec<u8>>>, String> {
    let pem = if let Some(data) = given(&cluster.certificate_authority_data) {
        let data: String = data.split_whitespace().collect();
        BASE64_STANDARD.decode(data).map_err(|_| "certificate-authority-data is not base64")?
    } else if let Some(file) = given(&cluster.certificate_authority) {
        input::read(file.as_ref())
            .map_err(|error| format!("certificate-authority {file}: {error}"))?
    } else {
        return Ok(None);
    };
    let certificates: Vec<_> =
        CertificateDer::pem_slice_iter(&pem).map_while(Result::ok).map(|it| it.to_vec()).collect();
    if certificates.is_empty() {
        return Err("the certificate authority holds no certificate in PEM".into());
    }
    Ok(Some(certificates))
}

/// `proxy-url` applies whatever NO_PROXY says. Without it, Go's rules for the variables apply.
fn proxy(proxy_url: Option<&str>, server: &Target) -> Result<Option<Proxy>, String> {
    let environment: Vec<_> = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .collect();
    let settings = match proxy_url {
        Some(url) => ProxySettings { proxy: Some(Secret::new(url)), ..Default::default() },
        None => ProxySettings { variables: setting::variables(&environment), ..Default::default() },
    };
    let routing = route::resolve(&settings, server, Client::Go);
    let variable = routing.chosen().proxy.as_ref().filter(|setting| !setting.given);
    let source = variable.map_or("proxy-url", |setting| &setting.name);
    let route = routing.route().ok_or(format!("the proxy in {source} is not a valid URL"))?;
    Ok(route.proxy().cloned())
}

/// `tokenFile` takes precedence over `token`, and whitespace around it is ignored.
fn read_token(user: &mut AuthInfo) -> Result<(), Error> {
    let Some(file) = user.token_file.take().filter(|file| !file.is_empty()) else { return Ok(()) };
    match input::read_text(file.as_ref()) {
        Ok(text) if !text.trim().is_empty() => user.token = Some(text.trim().to_owned().into()),
        _ if user.token.is_some() => {}
        Ok(_) => return Err(Error::in_file(file.as_ref(), "the token file is empty")),
        // The message would quote the value, which may be the token itself.
        Err(_) => return Err(Error::new("cannot read the file that the user's tokenFile names")),
    }
    Ok(())
}

/// kubectl makes no difference between "" and unset.
fn given(value: &Option<String>) -> Option<&str> {
    value.as_deref().filter(|text| !text.is_empty())
}

fn files(server: &ApiServer) -> Vec<PathBuf> {
    if let Some(file) = &server.kubeconfig {
        return vec![file.path.clone()];
    }
    let Some(list) = env::var_os("KUBECONFIG").filter(|list| !list.is_empty()) else {
        let default = env::home_dir().map(|home| home.join(".kube/config"));
        return default.into_iter().filter(|file| file.exists()).collect();
    };
    // Missing files of the list are skipped, unless that leaves none.
    let (found, missing): (Vec<_>, Vec<_>) =
        env::split_paths(&list).partition(|file| file.exists());
    if found.is_empty() { missing } else { found }
}

fn unreadable(file: &Path, error: KubeconfigError) -> Error {
    const EXPECTED: &str = "expected a kubeconfig in YAML or JSON";
    // kube's own message may quote a token. This one names a fault in the YAML and no value.
    let syntax = || yaml::parse_all::<Node>(file, &input::read_text(file).ok()?).err();
    if matches!(error, KubeconfigError::Parse(_))
        && let Some(error) = syntax()
    {
        return error;
    }
    match error {
        KubeconfigError::Parse(error) => match error.location() {
            Some(location) => Error::at(file, location.line(), EXPECTED),
            None => Error::in_file(file, EXPECTED),
        },
        KubeconfigError::ReadConfig(error, _) => Error::in_file(file, error),
        other => Error::in_file(file, other),
    }
}
