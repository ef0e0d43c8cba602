//! Translates a rule's `sessionPersistence`. Each error is a clause that says what cannot be honoured.

use fairlead_proto::Persistence;
use serde::Deserialize;
use serde_json::Value;

use crate::backend::persistence::default_name;

/// The field as Gateway API 1.7 has it, and with the fields that earlier releases had in its place.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Given {
    #[serde(default)]
    r#type: Type,
    absolute_timeout: Option<String>,
    #[serde(alias = "cookieConfig")]
    cookie: Option<Cookie>,
    header: Option<Header>,
    session_name: Option<String>,
    idle_timeout: Option<String>,
}

#[derive(Default, Deserialize, PartialEq)]
enum Type {
    #[default]
    Cookie,
    Header,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct Cookie {
    name: Option<String>,
    path: Option<String>,
    #[serde(default)]
    lifetime_type: Lifetime,
}

#[derive(Default, Deserialize, PartialEq)]
enum Lifetime {
    #[default]
    Session,
    Permanent,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Header {
    name: String,
}

/// Reads the field of the rule that `scope` stands for.
pub(super) fn read(value: &Value, scope: String) -> Result<Persistence, String> {
    let unreadable = |cause| format!("this release of Fairlead cannot read its sessionPersistence ({cause})");
    let given: Given = serde_path_to_error::deserialize(value).map_err(unreadable)?;
    if given.idle_timeout.is_some() {
        return Err("Fairlead has no sessionPersistence.idleTimeout, so use absoluteTimeout".into());
    }
    let in_header = given.r#type == Type::Header;
    if given.header.is_some() && !in_header {
        return Err("sessionPersistence.header needs the type Header".into());
    }
    let cookie = given.cookie.unwrap_or_default();
    let permanent = cookie.lifetime_type == Lifetime::Permanent;
    if in_header && (permanent || cookie.name.is_some()) {
        return Err("sessionPersistence.cookie needs the type Cookie".into());
    }
    let name = given.header.map(|header| header.name).or(cookie.name).or(given.session_name);
    let name = name.unwrap_or_else(|| default_name(&scope));
    Ok(Persistence {
        name: if in_header { name.to_ascii_lowercase() } else { name },
        in_header,
        cookie_path: cookie.path.filter(|path| path != "/" && !in_header).unwrap_or_default(),
        lifetime_seconds: given.absolute_timeout.as_deref().map_or(Ok(0), seconds)?,
        permanent,
        scope,
        ..Default::default()
    })
}

/// A timeout in seconds, rounded up.
fn seconds(text: &str) -> Result<u32, String> {
    let millis = text.parse::<gateway_api::Duration>().ok().map(|duration| duration.as_millis());
    let seconds = millis.filter(|millis| *millis > 0).and_then(|millis| millis.div_ceil(1_000).try_into().ok());
    seconds.ok_or_else(|| format!("sessionPersistence.absoluteTimeout must be a duration such as 1h, and not {text}"))
}
