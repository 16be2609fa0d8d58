//! The keys of the `oidc`, `rbac`, `need` and `manifests` checks. The commands' flags use them too.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use super::keys::keys;
use super::values::{self, List, SecretFile};
use crate::input::yaml::Parsed;
use crate::model::Workload;
use crate::model::identity::{
    AccessCheck, ApiServer, IdentityCheck, Issuer, ManifestCheck, OidcCheck, RequiredAccess,
};
use crate::model::secret::SecretPath;
use crate::model::text::list;

keys! {
    pub struct IdentityKeys {
        oidc: Issuer => Parsed<Issuer>,
        signing_key: SecretPath => SecretFile,
        token: SecretPath => SecretFile,
        audience: String,
        rbac: Vec<PathBuf> => List<PathBuf>,
        need: Vec<RequiredAccess> => List<RequiredAccess>,
        r#as: String,
        as_group: Vec<String> => List<String>,
        manifests: Vec<PathBuf> => List<PathBuf>,
        operator: String,
        namespace: String,
    }
    include { server: ServerKeys, }
}

keys! {
    #[derive(clap::Args)]
    #[command(next_help_heading = "The cluster")]
    pub struct ServerKeys {
        /// The cluster's kubeconfig
        /// [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
        #[arg(long, value_name = "FILE")]
        kubeconfig: SecretPath => SecretFile,
        /// The kubeconfig's context [default: its current one]
        #[arg(long, value_name = "NAME")]
        context: String,
    }
}

impl ServerKeys {
    /// A relative path starts at `base`.
    pub fn api_server(&self, base: &Path, deadline: Duration) -> ApiServer {
        let kubeconfig = self.kubeconfig.as_ref().map(|file| values::secret_path_from(base, file));
        ApiServer { kubeconfig, context: self.context.clone(), deadline }
    }
}

impl IdentityKeys {
    /// `None` for a probe of another kind. Relative paths start at `base`.
    pub fn check(
        &self,
        base: &Path,
        workload: &Arc<Workload>,
    ) -> Result<Option<IdentityCheck>, String> {
        self.validate()?;
        let path = |path: &PathBuf| base.join(path);
        let secret = |file| values::secret_path_from(base, file);
        let server = self.server.api_server(base, workload.deadline);
        let namespace = self.namespace.clone().filter(|name| !name.is_empty());
        Ok(if let Some(issuer) = self.oidc.clone() {
            Some(IdentityCheck::Oidc(OidcCheck {
                issuer,
                workload: workload.clone(),
                signing_key: self.signing_key.as_ref().map(secret),
                token: self.token.as_ref().map(secret),
                audience: self.audience.clone(),
            }))
        } else if let Some(needs) = self.need.clone() {
            let (user, groups) = (self.r#as.clone(), self.as_group.clone().unwrap_or_default());
            Some(IdentityCheck::Access(AccessCheck { server, user, groups, needs, namespace }))
        } else if let Some(paths) = &self.manifests {
            let (paths, operator) = (paths.iter().map(path).collect(), self.operator.clone());
            Some(IdentityCheck::Manifests(ManifestCheck { server, paths, operator, namespace }))
        } else {
            self.rbac.as_ref().map(|paths| IdentityCheck::Lint(paths.iter().map(path).collect()))
        })
    }

    fn validate(&self) -> Result<(), String> {
        let lengths = [
            ("`oidc`", self.oidc.as_ref().map(|_| 1)),
            ("`rbac`", self.rbac.as_ref().map(Vec::len)),
            ("`need`", self.need.as_ref().map(Vec::len)),
            ("`manifests`", self.manifests.as_ref().map(Vec::len)),
        ];
        let kinds: Vec<_> = lengths.into_iter().filter(|(_, length)| length.is_some()).collect();
        match kinds[..] {
            [(key, Some(0))] => return Err(format!("{key} is empty")),
            [] | [_] => {}
            _ => {
                return Err(format!(
                    "{} must be in separate probes",
                    list(kinds.iter().map(|kind| kind.0))
                ));
            }
        }
        // An unset shell variable gives an empty name, and the wrong thing would be checked.
        for (key, name) in [("as", &self.r#as), ("operator", &self.operator)] {
            if name.as_deref() == Some("") {
                return Err(format!("`{key}` is empty"));
            }
        }
        let in_a_cluster = self.need.is_some() || self.manifests.is_some();
        for (key, given, required, has_required) in [
            ("signing_key", self.signing_key.is_some(), "`oidc`", self.oidc.is_some()),
            ("token", self.token.is_some(), "`oidc`", self.oidc.is_some()),
            ("audience", self.audience.is_some(), "`token`", self.token.is_some()),
            ("as", self.r#as.is_some(), "`need`", self.need.is_some()),
            ("as_group", self.as_group.is_some(), "`as`", self.r#as.is_some()),
            ("operator", self.operator.is_some(), "`manifests`", self.manifests.is_some()),
            ("namespace", self.namespace.is_some(), "`need` or `manifests`", in_a_cluster),
        ] {
            if given && !has_required {
                return Err(format!("`{key}` can only be used with {required}"));
            }
        }
        // A message about a missing file would print what was given in place of its path.
        let is_content = |file: &SecretPath| {
            let text = file.path.to_string_lossy();
            text.starts_with("eyJ") || values::is_file_content(&text)
        };
        if self.token.iter().chain(&self.signing_key).any(is_content) {
            return Err(
                "expected the path of the token's or the key's file, and not its content".into()
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::input::yaml;

    fn check(text: &str) -> Result<Option<IdentityCheck>, String> {
        let keys: IdentityKeys =
            yaml::parse("a.yaml".as_ref(), text).map_err(|error| error.to_string())?;
        keys.check("/etc/probe".as_ref(), &Arc::default())
    }

    #[test]
    fn paths_start_at_the_config() {
        let lint = IdentityCheck::Lint(vec!["/etc/probe/roles".into(), "/b".into()]);
        assert_eq!(check("rbac: [roles, /b]"), Ok(Some(lint)));
        let Ok(Some(IdentityCheck::Access(access))) =
            check("{need: 'get:pods', as: me, kubeconfig: k}")
        else {
            panic!("expected an access review");
        };
        assert_eq!(
            (access.user.as_deref(), access.server.kubeconfig),
            (Some("me"), Some(SecretPath::new("/etc/probe/k")))
        );
        assert_eq!(check("context: a"), Ok(None));
    }

    #[test]
    fn keys_that_do_not_go_together_are_refused() {
        for (text, message) in [
            ("{oidc: a.example, rbac: b}", "`oidc` and `rbac` must be in separate probes"),
            ("{need: 'get:pods', as: ''}", "`as` is empty"),
            ("need: []", "`need` is empty"),
            ("{rbac: a, operator: b}", "`operator` can only be used with `manifests`"),
            ("{oidc: a.example, audience: b}", "`audience` can only be used with `token`"),
            ("{oidc: a.example, token: eyJhbGci.a.b}", "expected the path"),
            ("\nneed: patch", "a.yaml, line 2: expected VERB:RESOURCE"),
        ] {
            let error = check(text).unwrap_err();
            assert!(error.starts_with(message), "{error}");
        }
    }
}
