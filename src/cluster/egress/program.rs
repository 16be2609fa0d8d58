//! Which client a container runs, as far as its manifest shows.

use std::path::Path;

use serde_json::Value;

use super::data::Entries;
use super::variables::expand;
use crate::cluster::{items, text};
use crate::model::program::{Program, Runtime};
use crate::model::{Client, Secret};

/// A command line that starts one of the clients.
pub struct ClientCommand<'a> {
    client: Client,
    arguments: Vec<&'a str>,
    /// The arguments that may affect the route or the roots.
    pub options: Vec<&'a str>,
}

/// Without a `command`, the `args` go to the image's entrypoint, which only the user can name.
pub fn command(container: &Value, named: Option<Client>) -> Option<ClientCommand<'_>> {
    let mut words = items(&container["command"]).iter().map(text);
    let client = match words.next() {
        Some(first) => {
            let executable = Path::new("/usr/bin").join(first);
            Client::of_program(&Program { executable, ..Program::default() })?.0
        }
        None => named?,
    };
    let arguments: Vec<_> = words.chain(items(&container["args"]).iter().map(text)).collect();
    let is_read = |option: &&str| {
        let arguments = vec![Secret::new(*option)];
        let program = Program { arguments, ..Program::default() };
        !(client.profile().program.settings)(Some(&program), &[]).is_empty()
    };
    Some(ClientCommand {
        client,
        options: arguments.iter().copied().filter(is_read).collect(),
        arguments,
    })
}

impl ClientCommand<'_> {
    pub fn program(self, variables: &Entries) -> Program {
        let expanded =
            self.arguments.iter().map(|word| expand(word, variables).unwrap_or_default());
        Program {
            arguments: expanded.map(Secret::new).collect(),
            runtime: Some(Runtime { client: self.client, version: None }),
            ..Program::default()
        }
    }
}

/// Templates often set these for every container, so they do not choose a client.
pub fn hints(variables: &[(String, String)]) -> impl Iterator<Item = String> {
    let others = Client::ALL.into_iter().filter(|client| !client.is_always_judged());
    others.filter_map(|client| {
        let profile = client.profile();
        let own_roots = profile.roots.own_roots_variable.map(|(name, _)| name);
        let mut own = profile.program.variables.iter().copied().chain(own_roots);
        let name = own.find(|own| variables.iter().any(|(name, _)| name == own))?;
        let flag = client.to_string().to_lowercase();
        Some(format!("The container has {name}. If it runs {client}, add --client {flag}."))
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_command_names_the_client_and_only_its_options_are_resolved() {
        let args = ["-Ddb.password=$(DB)", "-Dhttps.proxyHost=$(PROXY)", "-jar", "app.jar"];
        let found = |command: &[&str], named| {
            let container = json!({"command": command, "args": args});
            super::command(&container, named).map(|it| (it.client, it.options.concat()))
        };
        let java = Some((Client::Java, args[1].to_owned()));
        assert_eq!(found(&["java"], None), java);
        assert_eq!(found(&[], Some(Client::Java)), java);
        assert_eq!(found(&["/usr/local/bin/node"], None), Some((Client::Node, String::new())));
        assert_eq!([found(&[], None), found(&["sh"], Some(Client::Java))], [None, None]);
    }
}
