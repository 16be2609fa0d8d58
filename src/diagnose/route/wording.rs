//! How findings describe a route.

use crate::model::route::Route;
use crate::model::{Client, Target};
use crate::route::Routing;

/// `Go goes direct: NO_PROXY has .svc`.
pub fn way(routing: &Routing, client: Client) -> String {
    let choice = &routing.by_client[client];
    let way = match &choice.route {
        Ok(route) => goes(route),
        Err(_) => "has no route".into(),
    };
    format!("{client} {way}: {}", choice.reason())
}

pub fn goes(route: &Route) -> String {
    match route {
        Route::Direct => "goes direct".into(),
        Route::Proxy(proxy) => format!("goes through {proxy}"),
    }
}

/// The entry that every client matches with this target.
pub fn entry_for(target: &Target) -> String {
    target.host.to_string().trim_matches(['[', ']']).to_owned()
}
