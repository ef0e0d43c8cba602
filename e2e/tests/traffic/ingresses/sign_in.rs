//! A whole sign-in with oauth2-proxy and an OIDC provider, set up as in ingress-nginx's example `oauth-external-auth`.
//!
//! It runs in `edge`, whose node has both images and whose chart allows the outside names `*.vms.test`.

use anyhow::ensure;
use fairlead_e2e::{Authority, Browser, Cluster, PATIENCE, Page, Probe, Service, Web, eventually, status};
use serde_json::{Value, json};

use super::site::{AMPLE, Site, answers, nginx, reaches};

const CLIENT_ID: &str = "shop";
const CLIENT_SECRET: &str = "the-secret-of-the-shop";
const PROVIDER_PORT: u16 = 8080;
const PROXY_PORT: u16 = 4180;

const USER: &str = "ada";
const EMAIL: &str = "ada@people.test";
const FORGED: &str = "mallory@people.test";
const USER_HEADER: &str = "x-auth-request-user";
const EMAIL_HEADER: &str = "x-auth-request-email";

/// The hosts with an `auth-url`: on the host itself, of a Service, and of a name outside the cluster.
const GUARDED: [&str; 3] = ["app", "by-service", "by-outside-name"];

#[test]
fn a_user_signs_in_with_oauth2_proxy_and_nobody_passes_once_it_is_down() {
    let shop = Shop::open();
    let id_token = a_sign_in_at_oauth2_proxy_gives_a_session(&shop);
    a_client_with_no_session_is_turned_away_whoever_it_claims_to_be(&shop);
    let browser = a_sign_in_ends_at_the_first_url(&shop);
    the_backend_gets_the_users_identity_and_no_other(&shop, &browser);
    the_providers_id_token_passes_as_a_jwt(&shop, &id_token);
    without_oauth2_proxy_a_session_gets_503(&shop, &browser);
}

/// Involves no guard, so a failure here is one of the two programs or of plain routing. Returns the ID token.
fn a_sign_in_at_oauth2_proxy_gives_a_session(shop: &Shop) -> String {
    let (mut browser, app) = (shop.browser(), shop.site.host("app"));
    answers(&browser.web(&shop.site.host("id"), "/"), "/jwks", 200);
    answers(&browser.web(&app, "/"), "/oauth2/auth", 401);

    let landed = shop.sign_in(&mut browser, &shop.url("app", "/oauth2/start?rd=%2Foauth2%2Fuserinfo"));
    assert_eq!(landed.response.echo().unwrap()["email"], EMAIL);
    let headers = browser.web(&app, "/").expect("/oauth2/auth", 202).unwrap().headers;
    assert_eq!([&headers[USER_HEADER], &headers[EMAIL_HEADER]], [USER, EMAIL]);
    headers["authorization"].strip_prefix("Bearer ").unwrap().into()
}

fn a_client_with_no_session_is_turned_away_whoever_it_claims_to_be(shop: &Shop) {
    for (host, status) in GUARDED.into_iter().zip([302, 401, 401]) {
        let web = shop.web(&shop.browser(), host).header(EMAIL_HEADER, FORGED).header(USER_HEADER, "mallory");
        let location = refused_with(&web, status);
        assert_eq!(location.starts_with(&shop.url("app", "/oauth2/start?rd=")), host == "app", "{host}: {location}");
    }
}

fn a_sign_in_ends_at_the_first_url(shop: &Shop) -> Browser<'_> {
    let (mut browser, query) = (shop.browser(), "item=green%20tea&note=a%26b");
    let first = shop.url("app", &format!("/cart/7?{query}"));
    let landed = shop.sign_in(&mut browser, &first);
    assert_eq!(landed.url, first);
    let seen = landed.response.echo().unwrap();
    assert_eq!([&seen["path"], &seen["query"]], ["/cart/7", query]);
    assert_eq!([&seen["headers"][USER_HEADER], &seen["headers"][EMAIL_HEADER]], [USER, EMAIL]);
    browser
}

fn the_backend_gets_the_users_identity_and_no_other(shop: &Shop, browser: &Browser) {
    for host in GUARDED {
        let web = shop.web(browser, host).header(EMAIL_HEADER, FORGED).header(USER_HEADER, "mallory");
        for web in [web.clone(), web.http2()] {
            let seen = reaches(&web, "/", "web");
            assert_eq!([&seen["headers"][USER_HEADER], &seen["headers"][EMAIL_HEADER]], [USER, EMAIL], "{host}");
            assert!(!seen.to_string().contains("mallory"), "{host}: {seen}");
        }
    }
}

fn the_providers_id_token_passes_as_a_jwt(shop: &Shop, id_token: &str) {
    let web = shop.web(&shop.browser(), "api").header("x-email", FORGED);
    let bearing = |token: &str| web.clone().header("authorization", &format!("Bearer {token}"));
    let seen = reaches(&bearing(id_token), "/", "web");
    assert_eq!(seen["headers"]["x-email"], EMAIL);
    assert!(!seen.to_string().contains("mallory"), "{seen}");

    web.expect("/", 401).unwrap();
    let (signed, signature) = id_token.rsplit_once('.').unwrap();
    bearing(&format!("{signed}.{}", "A".repeat(signature.len()))).expect("/", 401).unwrap();
}

fn without_oauth2_proxy_a_session_gets_503(shop: &Shop, browser: &Browser) {
    let pods = shop.site.namespace.objects("Pod");
    pods.delete("oauth2-proxy").unwrap();
    eventually("oauth2-proxy is gone", PATIENCE, || {
        ensure!(pods.find("oauth2-proxy")?.is_none(), "its pod exists");
        Ok(())
    });
    std::thread::scope(|scope| {
        for host in GUARDED {
            let web = shop.web(browser, host);
            scope.spawn(move || (0..2).for_each(|_| drop(refused_with(&web, 503))));
        }
    });
    reaches(&shop.web(browser, "open"), "/", "web");
}

/// Waits for a status, and returns where it redirects to. Panics at once if a request reaches the backend.
#[track_caller]
fn refused_with(web: &Web, status: u16) -> String {
    eventually(&format!("the client gets {status}"), PATIENCE, || {
        let mut response = web.send("/")?;
        assert!(!response.headers.contains_key("x-echo-name") && response.status != 200, "it passed: {response:?}");
        ensure!(response.status == status, "it gets {response:?}");
        Ok(response.headers.remove("location").unwrap_or_default())
    })
}

/// An echo, oauth2-proxy and the provider, with their Ingresses.
struct Shop {
    site: Site,
    authority: Authority,
}

impl Shop {
    fn open() -> Self {
        let shop = Self { site: Site::new(Cluster::Edge, "sign-in", &["web"]), authority: Authority::new() };
        shop.site.namespace.apply(shop.authority.issue(&[&shop.site.host("*")]).secret("tls"));
        shop.start_provider();
        let node_port = shop.start_oauth2_proxy();
        shop.publish(node_port);
        shop
    }

    fn start_provider(&self) {
        let env = [
            ("ISSUER", &*self.issuer()),
            ("CLIENT_ID", CLIENT_ID),
            ("CLIENT_SECRET", CLIENT_SECRET),
            ("REDIRECT_URI", &self.url("app", "/oauth2/callback")),
        ]
        .map(|(name, value)| json!({ "name": name, "value": value }));
        self.start("oidc-provider", PROVIDER_PORT, json!({ "env": env }), "ClusterIP");
    }

    /// Returns its NodePort. Only the browser reaches the provider by the issuer's name, so there is no discovery.
    fn start_oauth2_proxy(&self) -> u16 {
        let args = [
            format!("--http-address=0.0.0.0:{PROXY_PORT}"),
            format!("--client-id={CLIENT_ID}"),
            format!("--client-secret={CLIENT_SECRET}"),
            format!("--oidc-issuer-url={}", self.issuer()),
            format!("--login-url={}", self.url("id", "/auth")),
            format!("--redeem-url={}", self.at_provider("/token")),
            format!("--oidc-jwks-url={}", self.at_provider("/jwks")),
            format!("--cookie-domain={}", self.site.host("")),
            format!("--cookie-secret={}", "k".repeat(32)),
        ];
        let fixed = [
            "--provider=oidc",
            "--skip-oidc-discovery",
            "--code-challenge-method=S256",
            "--email-domain=*",
            "--upstream=file:///dev/null",
            "--set-xauthrequest",
            "--set-authorization-header",
        ];
        let args: Vec<_> = args.iter().map(String::as_str).chain(fixed).collect();
        let service = self.start("oauth2-proxy", PROXY_PORT, json!({ "args": args }), "NodePort");
        status::node_port(&service, "TCP", PROXY_PORT).unwrap()
    }

    /// Runs the image `name` as a pod, which nothing replaces, and returns its Service.
    fn start(&self, name: &str, port: u16, mut container: Value, service_type: &str) -> Value {
        container["name"] = json!(name);
        container["image"] = json!(format!("fairlead.test/{name}:dev"));
        container["readinessProbe"] = json!({ "tcpSocket": { "port": port }, "periodSeconds": 1 });
        self.site.namespace.apply(json!({
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": { "name": name, "labels": { "app": name } },
            "spec": { "serviceAccountName": self.account(), "containers": [container] },
        }));
        self.site.namespace.apply(Service::cluster_ip(name).spec("type", service_type).tcp(80, port).tcp(port, port))
    }

    /// A pod is refused until its account exists, and a new namespace gets its default account only after a moment.
    fn account(&self) -> &'static str {
        self.site.namespace.apply_yaml(
            "{apiVersion: v1, kind: ServiceAccount, metadata: {name: programs}, automountServiceAccountToken: false}",
        );
        "programs"
    }

    fn publish(&self, node_port: u16) {
        let namespace = &self.site.namespace;
        let ingress = |name: &str, host: &str, path: &str, service: &str| {
            let mut ingress = self.site.ingress(name, host, &[("Prefix", path, service)]);
            ingress["spec"]["tls"] = json!([{ "hosts": [self.site.host(host)], "secretName": "tls" }]);
            ingress
        };
        let asking = |host, url: &str| {
            let headers = ("auth-response-headers", "X-Auth-Request-User,X-Auth-Request-Email");
            nginx(ingress(host, host, "/", "web"), &[("auth-url", url), headers])
        };
        namespace.apply(ingress("provider", "id", "/", "oidc-provider"));
        namespace.apply(ingress("oauth2", "app", "/oauth2", "oauth2-proxy"));
        namespace.apply(ingress("open", "open", "/", "web"));

        let sign_in = ("auth-signin", "https://$host/oauth2/start?rd=$escaped_request_uri");
        namespace.apply(nginx(asking("app", "https://$host/oauth2/auth"), &[sign_in]));
        let service = format!("oauth2-proxy.{}.svc.cluster.local:{PROXY_PORT}", namespace.name());
        namespace.apply(asking("by-service", &format!("http://{service}/oauth2/auth")));
        // The lab's DNS gives the tenant's node for this name.
        namespace.apply(asking("by-outside-name", &format!("http://auth.vms.test:{node_port}/oauth2/auth")));

        let mut api = ingress("api", "api", "/", "web");
        api["metadata"]["annotations"] = json!({
            "fairlead.dev/jwt-issuer": self.issuer(),
            "fairlead.dev/jwt-key-set-url": self.at_provider("/jwks"),
            "fairlead.dev/jwt-audiences": CLIENT_ID,
            "fairlead.dev/jwt-claim-headers": "x-email=email",
        });
        namespace.apply(api);
    }

    /// Opens a URL that must lead to the provider, signs in and consents there, and returns where that leads.
    #[track_caller]
    fn sign_in(&self, browser: &mut Browser, url: &str) -> Page {
        let login = browser.open(url).unwrap();
        assert!(login.url.starts_with(&self.url("id", "/interaction/")), "{login:?}");
        let consent = browser.submit(&login, &[("login", USER), ("password", "any")]).unwrap();
        browser.submit(&consent, &[]).unwrap()
    }

    fn browser(&self) -> Browser<'_> {
        Browser::new(Probe::to(self.site.address("provider"), 443).via("hub-1").timeout(AMPLE), &self.authority)
    }

    fn web(&self, browser: &Browser, host: &str) -> Web {
        browser.web(&self.site.host(host), "/")
    }

    fn url(&self, host: &str, path: &str) -> String {
        format!("https://{}{path}", self.site.host(host))
    }

    fn issuer(&self) -> String {
        self.url("id", "")
    }

    fn at_provider(&self, path: &str) -> String {
        format!("http://oidc-provider.{}.svc:{PROVIDER_PORT}{path}", self.site.namespace.name())
    }
}
