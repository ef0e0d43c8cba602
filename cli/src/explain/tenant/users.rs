//! What has no address of its own, a Router or a plain Service, is explained through the routes that name it.

use anyhow::Result;
use fairlead_api::tenant_cluster::{ACCEPTED, RESOLVED_REFS};
use fairlead_proto::Reason;
use serde_json::Value;

use super::backend::permitted;
use super::{Explainer, condition, fails, items, key, text};
use crate::explain::step::{Health, Stage, Step};
use crate::explain::target::Kind;
use crate::output::count;

pub(super) const FOLLOWED: usize = 3;

impl Explainer<'_> {
    pub(super) async fn router(&mut self, router: &Value) -> Result<Vec<Step>> {
        let status = &router["status"];
        let [accepted, resolved] = [ACCEPTED, RESOLVED_REFS].map(|kind| condition(router, status, kind));
        let mut steps = vec![self.settings(Stage::Settings, &format!("Router/{}", key(router).1), accepted)];
        let failed = [accepted, resolved].into_iter().flatten().find(fails);
        let delegate = format!("`kubectl fairlead delegate {} NAME` shows how a name is rewritten.", key(router).1);
        if steps[0].health == Health::Healthy {
            let (place, names) =
                (Step::at(Stage::Settings, &steps[0].name), status["boundNames"].as_u64().unwrap_or(0));
            steps[0] = match failed {
                Some(failed) => place
                    .broken(Reason::parse(text(&failed["reason"])), text(&failed["message"]))
                    .remedied_by(format!("Correct what the message names. {delegate}")),
                None if names == 0 => place
                    .broken(Reason::NothingBound, "its table leads no name to a Service")
                    .remedied_by(format!("Add a rule, or create the Services. {delegate}")),
                None => place.healthy(format!("its table binds {}", count(names as usize, "name"))),
            };
        }
        let unbound = items(&status["unboundRules"]).take(FOLLOWED);
        self.notes.extend(
            unbound.map(|rule| format!("the rule on line {} binds nothing. {}", rule["line"], text(&rule["message"]))),
        );

        let users = self.users(Kind::Router, key(router)).await?;
        if users.is_empty() {
            let remedy = "Name it in a route's backendRefs, with the group fairlead.dev and the kind Router.";
            steps.push(Step::at(Stage::Route, "").broken(Reason::NoRoutes, "no route names it").remedied_by(remedy));
        }
        Ok([steps, users].concat())
    }

    /// The paths of the first few routes and Ingresses that send to an object of this `kind`.
    pub(super) async fn users(&mut self, kind: Kind, (namespace, name): (&str, &str)) -> Result<Vec<Step>> {
        let names_it = |user: &Value| names(user, kind.name(), (namespace, name));
        let (mut users, mut complete) = (Vec::new(), true);
        for of in Kind::ROUTES.into_iter().chain([Kind::Ingress]) {
            let list = async |scope| permitted(self.cluster.list_optional(of.resource(), scope).await);
            let mut listed = list(Some(namespace).filter(|_| of == Kind::Ingress)).await?;
            if listed.is_none() {
                (listed, complete) = (list(Some(namespace)).await?, false);
            }
            for object in listed.into_iter().flatten() {
                users.extend(Some(serde_json::to_value(object)?).filter(names_it).map(|user| (of, user)));
            }
        }

        let mut steps = Vec::new();
        for (of, user) in users.iter().take(FOLLOWED) {
            let path = if *of == Kind::Ingress { self.ingress(user).await? } else { self.route(*of, user).await? };
            steps.extend(self.with_problems(*of, user, path).await);
        }
        if users.len() > FOLLOWED {
            let more = count(users.len() - FOLLOWED, "more route");
            steps.push(Step::at(Stage::Route, "").unknown(format!("{more} not followed")));
        } else if users.is_empty() && !complete && kind == Kind::Router {
            steps.push(Step::at(Stage::Route, "").unknown("none that you may read names it"));
        }
        Ok(steps)
    }

    pub(super) async fn has_routers(&self, namespace: &str) -> Result<bool> {
        let routers = self.cluster.list_optional(Kind::Router.resource(), Some(namespace)).await;
        Ok(permitted(routers)?.is_some_and(|routers| !routers.is_empty()))
    }
}

/// Whether a route or an Ingress sends to the object of this `kind`, namespace and name.
pub(super) fn names(user: &Value, kind: &str, (namespace, name): (&str, &str)) -> bool {
    let rules = items(&user["spec"]["rules"]);
    let in_route = rules.clone().flat_map(|rule| items(&rule["backendRefs"])).any(|it| {
        it["name"] == name
            && it["kind"].as_str().unwrap_or("Service") == kind
            && it["namespace"].as_str().unwrap_or(key(user).0) == namespace
    });
    let paths = rules.flat_map(|rule| items(&rule["http"]["paths"])).map(|path| &path["backend"]);
    let in_ingress = paths.chain([&user["spec"]["defaultBackend"]]).any(|it| it["service"]["name"] == name);
    in_route || (in_ingress && kind == "Service" && key(user).0 == namespace)
}
