//! A client that keeps cookies, follows redirects and submits forms.

use anyhow::{Context, Result, bail, ensure};
use http::Uri;

use super::{Response, Web};
use crate::{Authority, Probe};

const MOST_REDIRECTS: usize = 10;

/// A browser for HTTPS URLs, which finds every host at one address.
pub struct Browser<'a> {
    probe: Probe,
    authority: &'a Authority,
    cookies: Vec<Cookie>,
}

/// Where a [`Browser`] has landed after all redirects.
#[derive(Debug)]
pub struct Page {
    /// What the address bar shows.
    pub url: String,
    /// The answer from that URL.
    pub response: Response,
}

impl<'a> Browser<'a> {
    /// A browser with no cookies, which connects with `probe` and trusts `authority`.
    pub fn new(probe: Probe, authority: &'a Authority) -> Self {
        Self { probe, authority, cookies: Vec::new() }
    }

    /// Opens a URL, and follows its redirects.
    pub fn open(&mut self, url: &str) -> Result<Page> {
        self.navigate(url.into(), None)
    }

    /// Posts the first form of a page, with its hidden fields and with `fields`. No value is escaped.
    pub fn submit(&mut self, page: &Page, fields: &[(&str, &str)]) -> Result<Page> {
        let form = page.response.body.split_once("<form").with_context(|| format!("there is no form in {page:?}"))?.1;
        let mut tags = form.split('<').take_while(|tag| !tag.starts_with("/form"));
        let action = tags.next().and_then(|form| attribute(form, "action")).context("the form has no action")?;
        let hidden = tags.filter(|tag| attribute(tag, "type") == Some("hidden"));
        let hidden = hidden.filter_map(|tag| attribute(tag, "name").zip(attribute(tag, "value")));
        let pairs: Vec<_> =
            hidden.chain(fields.iter().copied()).map(|(name, value)| format!("{name}={value}")).collect();
        self.navigate(resolve(&page.url, action)?, Some(pairs.join("&")))
    }

    /// A client for single requests, with the cookies that this browser would send to `path` on `host`.
    pub fn web(&self, host: &str, path: &str) -> Web {
        let web = self.probe.web(host).tls(self.authority);
        let fitting = self.cookies.iter().filter(|cookie| cookie.goes_to(host, path));
        let pairs: Vec<_> = fitting.map(|cookie| format!("{}={}", cookie.name, cookie.value)).collect();
        if pairs.is_empty() { web } else { web.header("cookie", &pairs.join("; ")) }
    }

    fn navigate(&mut self, mut url: String, mut form: Option<String>) -> Result<Page> {
        for _ in 0..=MOST_REDIRECTS {
            let uri: Uri = url.parse()?;
            ensure!(uri.scheme_str() == Some("https"), "{url} is not an HTTPS URL");
            let host = uri.host().context("the URL has no host")?;
            let mut web = self.web(host, uri.path());
            if let Some(form) = &form {
                web = web.method("POST").header("content-type", "application/x-www-form-urlencoded").body(form);
            }
            let response = web.send(uri.path_and_query().map_or("/", |target| target.as_str()))?;
            for header in &response.cookies {
                self.keep(Cookie::parse(header, host)?);
            }
            match response.status {
                301..=303 => form = None,
                307 | 308 => {}
                _ => return Ok(Page { url, response }),
            }
            url = resolve(&url, response.headers.get("location").context("a redirect has no Location")?)?;
        }
        bail!("{MOST_REDIRECTS} redirects have led to {url}")
    }

    /// A cookie with no value removes the one that it replaces. Expiry is not looked at.
    fn keep(&mut self, new: Cookie) {
        self.cookies.retain(|old| (&old.name, &old.domain, &old.path) != (&new.name, &new.domain, &new.path));
        if !new.value.is_empty() {
            self.cookies.push(new);
        }
    }
}

struct Cookie {
    name: String,
    value: String,
    /// A host, or with a leading dot a domain and all hosts in it.
    domain: String,
    path: String,
}

impl Cookie {
    fn parse(header: &str, host: &str) -> Result<Self> {
        let mut pairs = header.split(';').filter_map(|part| part.trim().split_once('='));
        let (name, value) = pairs.next().with_context(|| format!("{header} is not a cookie"))?;
        let mut cookie = Self { name: name.into(), value: value.into(), domain: host.into(), path: "/".into() };
        for (attribute, value) in pairs {
            match attribute.to_lowercase().as_str() {
                "domain" => cookie.domain = format!(".{}", value.trim_start_matches('.')),
                "path" => cookie.path = value.into(),
                _ => {}
            }
        }
        Ok(cookie)
    }

    fn goes_to(&self, host: &str, path: &str) -> bool {
        let in_domain = self.domain.starts_with('.') && format!(".{host}").ends_with(&self.domain);
        (in_domain || self.domain == host) && path.starts_with(&self.path)
    }
}

fn attribute<'a>(tag: &'a str, name: &str) -> Option<&'a str> {
    tag.split_once(&format!(" {name}=\""))?.1.split('"').next()
}

/// The URL that `reference`, which is a whole URL or starts with a slash, means on the page at `base`.
fn resolve(base: &str, reference: &str) -> Result<String> {
    if !reference.starts_with('/') {
        return Ok(reference.into());
    }
    Ok(format!("https://{}{reference}", base.parse::<Uri>()?.authority().context("the URL has no host")?))
}
