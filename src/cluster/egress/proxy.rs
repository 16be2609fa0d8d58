//! OpenShift's cluster-wide proxy.

use serde_json::Value;

use super::Egress;
use super::data::{DataKind, NamespaceData, bundle, cannot_read, public_roots};
use crate::cluster::api::{Api, ApiError, object_path};
use crate::cluster::text;
use crate::input::Error;
use crate::model::identity::ApiServer;
use crate::model::trust::Roots;

const BUNDLE_KEY: &str = "ca-bundle.crt";
/// The bundle that pods get: the network operator merges the nodes' roots and `spec.trustedCA`.
const MERGED_BUNDLE: &str = "trusted-ca-bundle";

pub async fn of_cluster(server: &ApiServer) -> Result<Egress, Error> {
    let api = Api::new(server).await?;
    let proxy = api.get(&object_path("config.openshift.io/v1", None, "proxies", "cluster")).await;
    let Some(proxy) = proxy.map_err(|failure| cannot_read(&api, "proxy/cluster", &failure))? else {
        return Err(Error::new(format!(
            "{} has no proxy/cluster, which exists only on OpenShift; try --from-workload",
            api.address()
        )));
    };
    let (part, variables) = variables(&proxy);
    let roots = roots(&api, text(&proxy["spec"]["trustedCA"]["name"])).await?;
    Ok(Egress {
        variables,
        from: format!("the {part} of proxy/cluster"),
        roots,
        ..Egress::default()
    })
}

/// Pods get the status, whose `noProxy` also has the cluster's own networks. The spec is used until
/// the network operator has written one.
fn variables(proxy: &Value) -> (&'static str, Vec<(String, String)>) {
    let has_proxy = |part: &str| {
        ["httpProxy", "httpsProxy"].iter().any(|key| !text(&proxy[part][key]).is_empty())
    };
    let part = if has_proxy("spec") && !has_proxy("status") { "spec" } else { "status" };
    let names =
        [("HTTP_PROXY", "httpProxy"), ("HTTPS_PROXY", "httpsProxy"), ("NO_PROXY", "noProxy")];
    let variables = names.map(|(name, key)| (name.to_owned(), text(&proxy[part][key]).to_owned()));
    (part, variables.into_iter().filter(|(_, value)| !value.is_empty()).collect())
}

async fn roots(api: &Api, trusted_ca: &str) -> Result<Roots, Error> {
    let managed = NamespaceData { api, namespace: "openshift-config-managed" };
    let title = managed.title(DataKind::ConfigMap, MERGED_BUNDLE);
    let merged = match managed.try_read(DataKind::ConfigMap, MERGED_BUNDLE).await {
        // Fall back to `spec.trustedCA`, from which it is merged.
        Err(ApiError::Forbidden(_)) => None,
        answer => answer.map_err(|failure| cannot_read(api, &title, &failure))?,
    };
    if let Some(pem) = merged.as_ref().and_then(|entries| entries.get(BUNDLE_KEY)) {
        return Ok(bundle(title, pem, false));
    }
    if trusted_ca.is_empty() {
        return Ok(public_roots("spec.trustedCA of proxy/cluster"));
    }
    let config = NamespaceData { api, namespace: "openshift-config" };
    let title = config.title(DataKind::ConfigMap, trusted_ca);
    Ok(match config.read(DataKind::ConfigMap, trusted_ca).await? {
        Some(entries) => bundle(
            format!("{BUNDLE_KEY} of {title}"),
            entries.get(BUNDLE_KEY).map_or("", String::as_str),
            true,
        ),
        None => bundle(format!("{title} (which does not exist)"), "", true),
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_status_counts_once_it_is_written() {
        let mut proxy = json!({"spec": {"httpsProxy": "http://new", "noProxy": "a"}, "status": {}});
        let pairs = |proxy: &str, no_proxy: &str| {
            vec![("HTTPS_PROXY".to_owned(), proxy.to_owned()), ("NO_PROXY".into(), no_proxy.into())]
        };
        assert_eq!(variables(&proxy), ("spec", pairs("http://new", "a")));
        proxy["status"] = json!({"httpsProxy": "http://old", "noProxy": ".svc,a"});
        assert_eq!(variables(&proxy), ("status", pairs("http://old", ".svc,a")));
        assert_eq!(variables(&json!({})), ("status", vec![]));
    }
}
