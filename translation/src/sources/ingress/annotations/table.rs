//! Every annotation of ingress-nginx, and Fairlead's own for an Ingress, with what Fairlead does about each.
//!
//! The manual's table is generated from this list, and an annotation that is refused gets its text as the remedy.

/// What Fairlead does about an annotation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It has its effect.
    Honoured,
    /// It has its effect, and ingress-nginx has no such annotation.
    Own,
    /// Requests are served as they should be without it.
    Needless,
    /// It is refused with an Event, and the Ingress is served without it.
    Ignored,
    /// It is refused with an Event, and since it may keep clients out, the Ingress answers 403.
    Closes,
}

/// One row of the table.
#[derive(Clone, Copy, Debug)]
pub struct Annotation {
    /// The annotation's name, without a prefix.
    pub name: &'static str,
    /// What Fairlead does about it.
    pub support: Support,
    /// The values that ask for what Fairlead does anyway, so that the annotation is not refused with them.
    pub harmless: &'static [&'static str],
    /// What it does here, why it is needless, or the remedy, in whole sentences.
    pub text: &'static str,
}

/// The row for a name.
pub(super) fn find(name: &str) -> Option<&'static Annotation> {
    ANNOTATIONS.iter().find(|annotation| annotation.name == name)
}

/// A row is `NAME: SUPPORT [HARMLESS VALUES] => TEXT;`.
macro_rules! table {
    ($($name:literal: $support:ident $([$($harmless:literal),+])? => $text:expr;)+) => {
        &[$(Annotation { name: $name, support: Support::$support, harmless: &[$($($harmless),+)?], text: $text }),+]
    };
}

const STREAMED: &str = "Envoy streams bodies in both directions, and has no buffer to size or to turn off.";
const NO_CACHE: &str = "The auth server is asked about every request, so no answer of it is ever stale.";
const POOLED: &str = "Envoy keeps its connections to the auth server open by itself.";
const NO_WAF: &str = "Fairlead has no web application firewall. Run one before the backend or in a CDN, and then remove \
                      the annotation.";
const NO_TRACING: &str = "Envoy makes no spans, and passes the trace headers on. Trace in the backend.";
const NO_FASTCGI: &str = "Fairlead speaks no FastCGI. Put a web server in the backend's pod.";
const NO_BANDWIDTH: &str =
    "Fairlead limits no bandwidth. Limit it in the backend, or the rate of requests with limit-rps.";
const NO_SUBSETS: &str = "A hash chooses one pod, and not a subset. Remove the annotation.";
const BACKEND_TLS: &str =
    "Envoy offers a backend TLS 1.2 and 1.3 with the usual ciphers. Restrict them in the backend.";

/// The table, in order of the names.
pub const ANNOTATIONS: &[Annotation] = table! {
    "affinity": Honoured => "With `cookie`, a client stays on one pod for as long as that pod is ready.";
    "affinity-canary-behavior": Ignored ["sticky"]
        => "A session always stays with the canary or with the main backend. Remove the annotation.";
    "affinity-mode": Needless => "New pods never take over a session, as with `persistent`.";
    "allowlist-source-range": Honoured => "Only these networks are admitted. Other clients get 403.";
    "app-root": Honoured => "The path `/` is redirected to this path.";
    "auth-always-set-cookie": Honoured => "With `true`, the auth server's cookies are passed on with an error too.";
    "auth-ca-secret": Own => "The Secret whose `ca.crt` is trusted for an `https` URL in `auth-url` or of a key set.";
    "auth-cache-duration": Needless => NO_CACHE;
    "auth-cache-key": Needless => NO_CACHE;
    "auth-keepalive": Needless => POOLED;
    "auth-keepalive-requests": Needless => POOLED;
    "auth-keepalive-share-vars": Needless => POOLED;
    "auth-keepalive-timeout": Needless => POOLED;
    "auth-method": Honoured => "The method with which the auth server is asked. The default is GET.";
    "auth-proxy-set-headers": Honoured => "A ConfigMap of further headers for the auth server.";
    "auth-realm": Honoured => "The realm that a browser shows when it asks for the password.";
    "auth-request-redirect": Honoured => "The value of `X-Auth-Request-Redirect` for the auth server.";
    "auth-response-headers": Honoured
        => "The headers to copy from the auth server's answer to the request. Those that a client has sent are removed.";
    "auth-secret": Honoured => "The Secret with the passwords, in the Ingress's namespace.";
    "auth-secret-type": Honoured => "With `auth-map`, each key of the Secret is a user. The default is `auth-file`.";
    "auth-signin": Honoured => "The URL to which a client is redirected when the auth server answers 401.";
    "auth-signin-redirect-param": Honoured => "The parameter of that URL that names the way back. The default is `rd`.";
    "auth-snippet": Honoured => "It may set headers for the auth server with `proxy_set_header`.";
    "auth-tls-error-page": Honoured => "The URL to which a client without a trusted certificate is redirected.";
    "auth-tls-match-cn": Honoured => "A regular expression that must be found in the certificate's subject.";
    "auth-tls-pass-certificate-to-upstream": Honoured => "With `true`, the backend gets the header `ssl-client-cert`.";
    "auth-tls-secret": Honoured
        => "The Secret whose `ca.crt` must have signed a client's certificate. It holds for every Ingress of the host.";
    "auth-tls-verify-client": Honoured => "One of `on`, which is the default, `optional`, `optional_no_ca` and `off`.";
    "auth-tls-verify-depth": Honoured => "The most intermediate authorities in a client's chain. The default is 1.";
    "auth-type": Honoured => "With `basic`, a password is needed. With `digest`, the Ingress answers 403.";
    "auth-url": Honoured => "The auth server that is asked about each request.";
    "backend-protocol": Honoured
        => "One of `HTTP`, `HTTPS`, `GRPC` and `GRPCS`. `AUTO_HTTP` counts as `HTTP`, and `FCGI` answers 503.";
    "canary": Honoured => "With `true`, the Ingress takes some of the requests of another one with its host and path.";
    "canary-by-cookie": Honoured => "A cookie whose value `always` or `never` decides, unless the header has decided.";
    "canary-by-header": Honoured => "A header whose value `always` or `never` decides.";
    "canary-by-header-pattern": Honoured => "A regular expression. If it is found in that header, the canary answers.";
    "canary-by-header-value": Honoured => "If that header has this value, the canary answers.";
    "canary-weight": Honoured => "The canary's part of the other requests.";
    "canary-weight-total": Honoured => "What that weight is a part of. The default is 100.";
    "client-body-buffer-size": Needless => STREAMED;
    "compression": Own => "With `true`, text is compressed with Brotli or gzip. It also takes a list of `br`, `gzip` and `zstd`.";
    "configuration-snippet": Honoured => "Common directives are translated. With any other, the Ingress answers 403.";
    "connection-proxy-header": Ignored ["keep-alive", "upgrade"]
        => "Envoy keeps connections to a backend open. Have the backend answer with `Connection: close` to end them.";
    "cors-allow-credentials": Honoured => "Whether a call may carry credentials. The origin `*` never admits them.";
    "cors-allow-headers": Honoured => "The request headers that a browser may send.";
    "cors-allow-methods": Honoured => "The methods that a browser may use.";
    "cors-allow-origin": Honoured => "The origins that may call. A `*` within an origin stands for one label.";
    "cors-expose-headers": Honoured => "The response headers that a script may read.";
    "cors-max-age": Honoured => "For how many seconds a browser may remember the answer.";
    "custom-headers": Honoured => "A ConfigMap of headers to set in each answer.";
    "custom-http-errors": Honoured => "The statuses whose answers are replaced by those of `default-backend`. As in nginx, the client gets the status of that answer too.";
    "default-backend": Honoured => "The Service that has the error pages, and that answers while a backend has no pod.";
    "denylist-source-range": Honoured => "The clients in these networks get 403.";
    "disable-proxy-intercept-errors": Honoured => "With `true`, `custom-http-errors` has no effect.";
    "dns-records": Own => "With `false`, the hub writes no [DNS record](names.md) for the hosts of the rules.";
    "enable-access-log": Ignored ["false"]
        => "The log is set for a whole load balancer. Put `fairlead.dev/access-log` on the IngressClass.";
    "enable-cors": Honoured => "With `true`, Envoy answers preflight requests and adds the CORS headers.";
    "enable-global-auth": Closes ["false"]
        => "Fairlead reads no ConfigMap of ingress-nginx. Put its global-auth-url in `auth-url`, and remove this annotation.";
    "enable-modsecurity": Closes ["false"] => NO_WAF;
    "enable-opentelemetry": Ignored ["false"] => NO_TRACING;
    "enable-owasp-core-rules": Closes ["false"] => NO_WAF;
    "enable-rewrite-log": Ignored ["false"] => "Envoy logs no rewrites. Read the path in the backend's log.";
    "fastcgi-index": Ignored => NO_FASTCGI;
    "fastcgi-params-configmap": Ignored => NO_FASTCGI;
    "force-ssl-redirect": Honoured => "With `true`, plain requests are redirected to HTTPS even without a `tls` entry.";
    "from-to-www-redirect": Honoured => "With `true`, the host with `www.` is redirected to the one without, or the reverse.";
    "hostname": Own => "With `auto`, the Ingress gets [a name and a certificate](names.md) from the hub.";
    "hsts": Own => "With `false`, Envoy sends no `Strict-Transport-Security`, and leaves the backend's.";
    "hsts-include-subdomains": Own => "Whether that header has `includeSubDomains`. The default is `true`.";
    "hsts-max-age": Own => "That header's `max-age`. The default is 31536000.";
    "hsts-preload": Own => "Whether that header has `preload`. The default is `false`.";
    "http2-push-preload": Needless => "Browsers no longer accept pushes. `Link` headers and `103 Early Hints` are passed on.";
    "issue-certificate": Own => "With `true`, each host that has no Secret gets [a certificate](names.md) from the hub.";
    "jwt-audiences": Own => "A token must be meant for one of these audiences. It is needed with `jwt-issuer`.";
    "jwt-claim-headers": Own => "The claims to pass to the backend, such as `x-email=email, x-user=sub`.";
    "jwt-issuer": Own => "Each request needs a JSON Web Token from this issuer.";
    "jwt-key-set-url": Own => "The URL of the issuer's keys. The default is found by OpenID Connect's discovery.";
    "jwt-required-claims": Own => "What a token must claim, such as `email_verified=true, groups=dev|ops, sub`.";
    "limit-allowlist": Honoured => "The networks whose clients are not counted by `limit-rps` and `limit-rpm`.";
    "limit-burst-multiplier": Honoured => "A client may send this many times the rate at once, and one more. The default is 5.";
    "limit-by": Own => "What a rate counts apart: `client`, which is the default, `route` or `header:NAME`.";
    "limit-connections": Ignored ["0"]
        => "Envoy counts no connections for each client. Use `limit-rps`, or put `fairlead.dev/max-concurrent-requests` \
            on the Service.";
    "limit-rate": Ignored ["0"] => NO_BANDWIDTH;
    "limit-rate-after": Ignored ["0"] => NO_BANDWIDTH;
    "limit-rpm": Honoured => "The requests that each client may send in a minute. More get 429, where nginx answers 503.";
    "limit-rps": Honoured => "The requests that each client may send in a second. More get 429, where nginx answers 503.";
    "limit-whitelist": Honoured => "The older name of `limit-allowlist`.";
    "load-balance": Honoured => "With `round_robin`, pods take turns. `ewma` chooses the less busy of two, as the default does.";
    "mirror-host": Honoured => "The Host of the copies. The default is that of `mirror-target`.";
    "mirror-request-body": Ignored ["on"]
        => "A copy always has the request's body, so with `off` no copies are sent. Remove the annotation to send them.";
    "mirror-target": Honoured => "A URL that ends in `$request_uri`, and gets a copy of each request.";
    "modsecurity-snippet": Closes => NO_WAF;
    "modsecurity-transaction-id": Ignored => NO_WAF;
    "opentelemetry-operation-name": Ignored => NO_TRACING;
    "opentelemetry-trust-incoming-span": Ignored => NO_TRACING;
    "permanent-redirect": Honoured => "Every request is redirected to this URL. Only `$request_uri` passes on its query.";
    "permanent-redirect-code": Honoured => "Another status than 301 for that redirect.";
    "preserve-trailing-slash": Needless => "The redirect to HTTPS always keeps the path as it was sent.";
    "proxy-body-size": Honoured => "The largest body of a request. A larger one gets 413. The default is no limit.";
    "proxy-buffer-size": Needless => "Envoy takes up to 96 KiB of headers from a backend, with no setting.";
    "proxy-buffering": Needless => STREAMED;
    "proxy-buffers-number": Needless => STREAMED;
    "proxy-busy-buffers-size": Needless => STREAMED;
    "proxy-connect-timeout": Needless => "Envoy soon gives up on a pod or a node that does not answer, and tries another.";
    "proxy-cookie-domain": Honoured => "Two domains: in the backend's cookies, the second replaces the first.";
    "proxy-cookie-path": Honoured => "Two paths: in the backend's cookies, the second replaces the first.";
    "proxy-http-version": Ignored ["1.1"] => "Envoy speaks no HTTP/1.0 to a backend. Remove the annotation.";
    "proxy-max-temp-file-size": Needless => STREAMED;
    "proxy-next-upstream": Honoured
        => "The statuses that cause a retry, such as `http_503`, with `non_idempotent` for a POST too, or `off`.";
    "proxy-next-upstream-timeout": Ignored ["0"]
        => "Retries have no time limit of their own. Bound the whole request with `fairlead.dev/request-timeout`.";
    "proxy-next-upstream-tries": Honoured => "The most attempts at one request, with the first.";
    "proxy-read-timeout": Honoured => "The seconds for which an exchange may be silent. The default is no limit.";
    "proxy-redirect-from": Honoured => "The start of a URL in the backend's `Location` or `Refresh`, to be replaced.";
    "proxy-redirect-to": Honoured => "What replaces that start.";
    "proxy-request-buffering": Needless => STREAMED;
    "proxy-send-timeout": Honoured => "Envoy has one timeout for both directions, so the longer of this and `proxy-read-timeout` holds.";
    "proxy-ssl-ciphers": Ignored ["DEFAULT"] => BACKEND_TLS;
    "proxy-ssl-name": Honoured => "The name that the backend's certificate must have. The default is `NAME.NAMESPACE.svc`.";
    "proxy-ssl-protocols": Ignored ["TLSv1.2 TLSv1.3"] => BACKEND_TLS;
    "proxy-ssl-secret": Honoured => "The Secret with the `ca.crt` to trust, and perhaps a certificate to show to the backend.";
    "proxy-ssl-server-name": Honoured => "With `on`, that name is sent by SNI. It always is while the backend is verified.";
    "proxy-ssl-verify": Honoured => "With `on`, the backend's certificate is verified. Otherwise any will do.";
    "proxy-ssl-verify-depth": Needless => "Envoy follows a backend's chain to the trusted authority, and has no limit to raise.";
    "relative-redirects": Needless => "Envoy's redirects have the request's own scheme and Host, so they lead to the same place.";
    "request-timeout": Own => "The time for a whole exchange, such as `30s`. The default is no limit.";
    "rewrite-target": Honoured => "Replaces the whole path, or the prefix that matched.";
    "satisfy": Honoured => "With `any`, it is enough to be in the allowlist, to have a password, or to pass `auth-url`.";
    "server-alias": Honoured => "Further names for the first host, at which all Ingresses of that host are served.";
    "server-snippet": Honoured => "Common directives, and locations that only refuse or redirect, are translated.";
    "service-upstream": Needless => "Envoy follows a Service's pods with no reload, so it need not go through the cluster IP.";
    "session-cookie-change-on-failure": Needless => "A session always moves to another pod when its own cannot be reached.";
    "session-cookie-conditional-samesite-none": Needless => "The browsers that mistook `SameSite=None` date from before 2020.";
    "session-cookie-domain": Honoured => "The cookie's `Domain`.";
    "session-cookie-expires": Honoured => "The seconds that a session lasts, unless `session-cookie-max-age` is set.";
    "session-cookie-max-age": Honoured => "The seconds that a session lasts. The default is until the browser closes.";
    "session-cookie-name": Honoured => "The cookie's name. The default is `INGRESSCOOKIE`.";
    "session-cookie-path": Honoured => "The cookie's `Path`. The default is the Ingress's path.";
    "session-cookie-samesite": Honoured => "The cookie's `SameSite`: `Strict`, `Lax` or `None`.";
    "session-cookie-secure": Honoured => "With `true`, the cookie is `Secure` in an answer without TLS too.";
    "ssl-ciphers": Ignored => "Envoy offers clients only ciphers with ECDHE and AEAD, and those cannot be chosen. Remove the annotation.";
    "ssl-passthrough": Honoured => "With `true`, the backend ends the TLS of the host, beside other hosts on port 443.";
    "ssl-prefer-server-ciphers": Needless => "All ciphers that Envoy offers are strong, so their order protects nothing.";
    "ssl-redirect": Honoured => "With `false`, the paths are served in plain too, on a host that has TLS.";
    "stream-snippet": Closes => "Publish the port with a Service of type LoadBalancer, and then remove the annotation.";
    "temporal-redirect": Honoured => "Like `permanent-redirect`, with the status 302.";
    "temporal-redirect-code": Honoured => "Another status than 302 for that redirect.";
    "upgrade-protocols": Own => "Further protocols that requests may upgrade to. nginx passes any.";
    "upstream-hash-by": Honoured => "A hash of `$remote_addr`, or of one header such as `$http_x_user_id`, chooses the pod.";
    "upstream-hash-by-subset": Ignored ["false"] => NO_SUBSETS;
    "upstream-hash-by-subset-size": Ignored => NO_SUBSETS;
    "upstream-vhost": Honoured => "The Host to send to the backend.";
    "use-port-in-redirects": Needless => "Ingresses are served on ports 80 and 443, which no URL needs to name.";
    "use-regex": Honoured => "With `true`, the paths are regular expressions in RE2's syntax.";
    "whitelist-source-range": Honoured => "The older name of `allowlist-source-range`.";
    "x-forwarded-prefix": Honoured => "The value of that header for the backend.";
};
