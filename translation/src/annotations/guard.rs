//! Reads from an object's annotations which clients may use it. A guard that cannot be understood admits nobody.

use std::collections::{BTreeMap, BTreeSet};

use fairlead_api::tenant_cluster::{DOMAIN, LOAD_BALANCER_SOURCE_RANGES, SOURCE_RANGES};
use fairlead_proto::{Reason, SourceRanges, limits};
use ipnet::IpNet;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;

use crate::annotations::spelling::{ADDRESS_POOL, TRUSTED_PROXIES};
use crate::annotations::{spelling, values};
use crate::cache::Service;
use crate::notice::{Notice, quoted};

const NGINX: &str = "nginx.ingress.kubernetes.io";
const NGINX_PREFIXES: [&str; 3] = [NGINX, "ingress.kubernetes.io", DOMAIN];
const DENYLIST: &str = "denylist-source-range";
const NGINX_NAMES: [&str; 3] = ["allowlist-source-range", "whitelist-source-range", DENYLIST];

/// Parts of the names that people guess for a list of clients.
const GUESSES: [&str; 13] = [
    "range",
    "sourceip",
    "cidr",
    "allowlist",
    "whitelist",
    "denylist",
    "blacklist",
    "blocklist",
    "allowedip",
    "allowedsource",
    "allowedclient",
    "allowednet",
    "allowfrom",
];

/// The clients that may use an object. The default admits everyone.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Guard {
    /// The networks that are admitted. `None` admits everyone.
    admitted: Option<BTreeSet<IpNet>>,
    /// Why the guard admits nobody, if that is not what its author meant. Each has the cause and the remedy.
    pub faults: Vec<Notice>,
}

impl Guard {
    /// Reads every guard among `annotations`, whatever kind of object it was made for. A client must pass them all.
    pub fn read<'a>(annotations: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let (mut guard, mut denied) = (Self::default(), BTreeSet::new());
        // Templates write an empty value for a setting that was left out.
        for (key, value) in annotations.into_iter().filter(|(_, value)| !value.trim().is_empty()) {
            if is_exact(key) {
                match Self::parse(&format!("the annotation {key}"), &values::items(value).collect::<Vec<_>>()) {
                    Ok(networks) if key.ends_with(DENYLIST) => denied.extend(networks),
                    listed => guard = guard.and(&listed.map_or_else(Self::closed, Self::admitting)),
                }
            } else if let Some(meant) = meant(key) {
                let message =
                    format!("Every client is refused, since the annotation {key} is unknown. Did you mean {meant}?");
                guard = guard.and(&Self::closed(Notice::warning(Reason::MisspeltGuard, message)));
            }
        }
        guard.without(&Vec::from_iter(denied))
    }

    /// Admits the clients that pass this guard and lie in none of the networks `denied`.
    pub fn without(mut self, denied: &[IpNet]) -> Self {
        if denied.is_empty() {
            return self;
        }
        let mut left = BTreeSet::new();
        for network in self.admitted.take().unwrap_or_else(|| everyone().into()) {
            subtract(network, denied, &mut left);
        }
        self.and(&Self::admitting(left))
    }

    /// Admits a client if the first of `rules` with its network allows it, or if none has its network, as nginx does.
    pub fn of_first_match(rules: &[(bool, IpNet)]) -> Self {
        let (mut admitted, mut denied) = (BTreeSet::new(), Vec::new());
        for (allows, network) in rules.iter().copied().chain(everyone().map(|all| (true, all))) {
            if allows { subtract(network, &denied, &mut admitted) } else { denied.push(network) }
        }
        if denied.is_empty() { Self::default() } else { Self::admitting(admitted) }
    }

    /// Reads the guards of the Service that something else sends to. Its `loadBalancerSourceRanges`, in either
    /// spelling, guard only its own address.
    pub fn of_backend(service: &Service) -> Self {
        let annotations = service.annotations.iter().filter(|(key, _)| *key != LOAD_BALANCER_SOURCE_RANGES);
        Self::read(annotations).and_labels(service.labels.keys()).and_misplaced_proxies(service)
    }

    /// Reads the guards of an object with this metadata.
    pub fn of_object(meta: &ObjectMeta) -> Self {
        let guard = Self::read(meta.annotations.iter().flatten()).and_misplaced(meta.annotations.iter().flatten());
        guard.and_labels(meta.labels.iter().flat_map(BTreeMap::keys))
    }

    /// Admits nobody if an object with no address of its own has a setting that [`needs_an_address`].
    pub fn and_misplaced<'a>(self, annotations: impl IntoIterator<Item = (&'a String, &'a String)>) -> Self {
        let Some((key, _)) = annotations.into_iter().find(|(key, value)| needs_an_address(key, value)) else {
            return self;
        };
        let message = format!(
            "Every client is refused, since {key} has no effect here. Move it to the Gateway or the IngressClass."
        );
        self.and(&Self::closed(Notice::warning(Reason::UnenforceableGuard, message)))
    }

    /// Admits nobody if a Service asks that only proxies may connect, which it cannot have.
    pub fn and_misplaced_proxies(self, service: &Service) -> Self {
        self.and_misplaced(service.annotations.iter().filter(|(key, value)| admits_only_proxies(key, value)))
    }

    /// Admits nobody if one of these keys of labels was meant as a guard.
    pub fn and_labels<'a>(self, keys: impl IntoIterator<Item = &'a String>) -> Self {
        keys.into_iter().filter(|key| concerns_label(key)).fold(self, |guard, key| {
            let message =
                format!("Every client is refused, since {key} has no effect as a label. Make it an annotation.");
            guard.and(&Self::closed(Notice::warning(Reason::MisspeltGuard, message)))
        })
    }

    pub fn of_networks(networks: impl IntoIterator<Item = IpNet>) -> Self {
        Self::admitting(networks.into_iter().collect())
    }

    /// Admits the clients that `ranges` of the model admit.
    pub fn of_ranges(ranges: Option<&SourceRanges>) -> Self {
        Self { admitted: ranges.map(|ranges| ranges.networks().collect()), faults: Vec::new() }
    }

    pub fn closed(fault: Notice) -> Self {
        Self { admitted: Some(BTreeSet::new()), faults: vec![fault] }
    }

    /// Admits the clients that pass both guards.
    pub fn and(mut self, other: &Self) -> Self {
        let narrower = |a: &IpNet, b: &IpNet| if a.contains(b) { Some(*b) } else { b.contains(a).then_some(*a) };
        let both = match (self.admitted.take(), &other.admitted) {
            (Some(own), Some(others)) => {
                Self::admitting(own.iter().flat_map(|a| others.iter().filter_map(|b| narrower(a, b))).collect())
            }
            (own, others) => Self { admitted: own.or_else(|| others.clone()), faults: Vec::new() },
        };
        for fault in other.faults.iter().chain(&both.faults) {
            if !self.faults.contains(fault) {
                self.faults.push(fault.clone());
            }
        }
        Self { faults: self.faults, ..both }
    }

    /// Names the object that has the guard in each fault, for the status of another object that the guard closes.
    pub fn on(self, object: &str) -> Self {
        Self { faults: self.faults.into_iter().map(|fault| fault.on(object)).collect(), ..self }
    }

    pub fn is_open(&self) -> bool {
        self.admitted.is_none()
    }

    /// Whether the guard admits every client that `other` admits.
    pub fn covers(&self, other: &Self) -> bool {
        let Some(own) = &self.admitted else { return true };
        let own = IpNet::aggregate(&own.iter().copied().collect());
        other.admitted.as_ref().is_some_and(|others| others.iter().all(|b| own.iter().any(|a| a.contains(b))))
    }

    /// The guard as the model has it, within the model's limit. `None` admits everyone, and an empty list nobody.
    pub fn ranges(&self) -> Option<SourceRanges> {
        let networks = self.admitted.as_ref()?;
        Some(SourceRanges { cidrs: networks.iter().map(ToString::to_string).collect() })
    }

    /// Reads a list of networks. One bad item spoils the list, since it may be meant as an exception to the others.
    fn parse(place: &str, items: &[&str]) -> Result<BTreeSet<IpNet>, Notice> {
        let invalid = |what: String| {
            let remedy = "List networks such as 192.0.2.0/24 or 2001:db8::/32, with commas between them and no quotes.";
            Notice::warning(
                Reason::InvalidSourceRange,
                format!("Every client is refused, since {place} {what}. {remedy}"),
            )
        };
        if items.is_empty() {
            return Err(invalid("lists no network".into()));
        }
        let network = |item: &&str| values::network(item).ok_or_else(|| invalid(format!("has {}", quoted(item))));
        items.iter().map(network).collect()
    }

    fn admitting(mut networks: BTreeSet<IpNet>) -> Self {
        if networks.len() > limits::SOURCE_RANGES {
            networks = IpNet::aggregate(&networks.into_iter().collect()).into_iter().collect();
        }
        if networks.len() > limits::SOURCE_RANGES {
            let message = format!(
                "Every client is refused, since the source ranges come to {} networks and the limit is {}. Merge some.",
                networks.len(),
                limits::SOURCE_RANGES
            );
            return Self::closed(Notice::warning(Reason::InvalidSourceRange, message));
        }
        Self { admitted: Some(networks), faults: Vec::new() }
    }
}

/// The networks that hold every client.
pub fn everyone() -> [IpNet; 2] {
    [IpNet::V4(Default::default()), IpNet::V6(Default::default())]
}

/// Whether [`Guard::read`] deals with `key`, as a guard or as a misspelt guard. Other readers must then leave it out.
pub fn concerns(key: &str) -> bool {
    is_exact(key) || meant(key).is_some()
}

/// Whether a label with this key was meant as an annotation that keeps clients out.
pub fn concerns_label(key: &str) -> bool {
    // A bare `address-pool` is a usual label, by which other implementations select Services.
    let is_ours = spelling::resembles_ours(key.split('/').next().unwrap_or_default());
    concerns(key) || is_ours && [ADDRESS_POOL, TRUSTED_PROXIES].iter().any(|known| spelling::is_meant_as(key, known))
}

/// Whether an annotation may be meant to keep clients out, and does so only on an object with an address of its own.
pub fn needs_an_address(key: &str, value: &str) -> bool {
    spelling::is_meant_as(key, ADDRESS_POOL) && !value.trim().is_empty() || admits_only_proxies(key, value)
}

fn admits_only_proxies(key: &str, value: &str) -> bool {
    spelling::is_meant_as(key, TRUSTED_PROXIES) && values::items(value).any(|item| item.eq_ignore_ascii_case("only"))
}

fn is_exact(key: &str) -> bool {
    let of_nginx = |(prefix, name)| NGINX_PREFIXES.contains(&prefix) && NGINX_NAMES.contains(&name);
    [SOURCE_RANGES, LOAD_BALANCER_SOURCE_RANGES].contains(&key) || key.split_once('/').is_some_and(of_nginx)
}

/// The guard that the author of `key` probably meant.
fn meant(key: &str) -> Option<String> {
    let letters = |text: &str| text.to_ascii_lowercase().replace(|c: char| !c.is_ascii_alphanumeric(), "");
    let (prefix, name) = key.split_once('/').unwrap_or(("", key));
    let is_alike = || spelling::likeness("source-ranges", name).is_some();
    let name = letters(name);
    let distance = |known: &str| strsim::damerau_levenshtein(&name, &letters(known));
    // The long names are too peculiar to mean anything else, whatever their prefix.
    if let Some(known) = NGINX_NAMES.iter().filter(|known| distance(known) <= 3).min_by_key(|known| distance(known)) {
        return Some(format!("{NGINX}/{known}"));
    }
    let ours = prefix.is_empty() || spelling::resembles_ours(prefix) || letters(prefix).contains("fairlead");
    if distance("load-balancer-source-ranges") <= 3 {
        return Some(if ours { SOURCE_RANGES } else { LOAD_BALANCER_SOURCE_RANGES }.into());
    }
    let misspelt = distance("source-ranges") <= 2 && (ours || prefix.ends_with("kubernetes.io"));
    let lacks_slash = prefix.is_empty() && distance(SOURCE_RANGES) <= 3;
    let guessed = ours && !prefix.is_empty() && (is_alike() || GUESSES.iter().any(|guess| name.contains(guess)));
    (misspelt || lacks_slash || guessed).then(|| SOURCE_RANGES.into())
}

/// Adds to `left` the parts of `network` that lie outside every network of `denied`.
fn subtract(network: IpNet, denied: &[IpNet], left: &mut BTreeSet<IpNet>) {
    if denied.iter().any(|hole| hole.contains(&network)) {
        return;
    }
    let holes: Vec<_> = denied.iter().copied().filter(|hole| network.contains(hole)).collect();
    if holes.is_empty() {
        left.insert(network);
        return;
    }
    network.subnets(network.prefix_len() + 1).into_iter().flatten().for_each(|half| subtract(half, &holes, left));
}

#[cfg(test)]
mod tests {
    use fairlead_proto::Reason;

    use super::*;

    const DENY: &str = "nginx.ingress.kubernetes.io/denylist-source-range";

    fn read(annotations: &[(&str, &str)]) -> Guard {
        let owned: BTreeMap<_, _> =
            annotations.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect();
        Guard::read(&owned)
    }

    fn admitted(annotations: &[(&str, &str)]) -> Vec<String> {
        read(annotations).ranges().unwrap().cidrs
    }

    #[test]
    fn a_client_must_pass_every_guard() {
        let (ours, theirs) = ((SOURCE_RANGES, "10.0.0.0/8, 192.0.2.1"), "10.1.0.0/30, 192.0.2.0/24, ::/0");
        for key in [LOAD_BALANCER_SOURCE_RANGES, "nginx.ingress.kubernetes.io/whitelist-source-range"] {
            assert_eq!(admitted(&[ours, (key, theirs)]), ["10.1.0.0/30", "192.0.2.1/32"]);
        }
        assert_eq!(admitted(&[(SOURCE_RANGES, "10.0.0.0/30"), (DENY, "10.0.0.1")]), ["10.0.0.0/32", "10.0.0.2/31"]);
        assert_eq!(admitted(&[(DENY, "128.0.0.0/1")]), ["0.0.0.0/1", "::/0"]);
    }

    #[test]
    fn a_bad_value_admits_nobody() {
        let scattered = (0..=limits::SOURCE_RANGES).map(|n| format!("2001:db8:{n:x}::1")).collect::<Vec<_>>().join(",");
        for key in [SOURCE_RANGES, DENY] {
            for value in ["office", "10.0.0.0/33", "0.0.0.0/0, !192.0.2.1", "[]", "010.0.0.0/8", &scattered] {
                let guard = read(&[(key, value)]);
                assert_eq!(guard.ranges(), Some(SourceRanges::default()), "{key}: {value}");
                assert_eq!(guard.faults[0].reason, Reason::InvalidSourceRange);
            }
        }
    }

    #[test]
    fn a_misspelt_key_admits_nobody_and_gets_the_right_spelling() {
        let allowlist = "nginx.ingress.kubernetes.io/allowlist-source-range";
        for (key, meant) in [
            ("fairlead.dev/source-range", SOURCE_RANGES),
            ("fairlead.dev/SourceRanges", SOURCE_RANGES),
            ("fairlead.dev/source_ranges", SOURCE_RANGES),
            ("fairlead.dev/soruce-rnages", SOURCE_RANGES),
            ("fairlead.dev/allowed-cidrs", SOURCE_RANGES),
            ("fairlead.dev/allowed-ranges", SOURCE_RANGES),
            ("fairlead.dev/allow-from", SOURCE_RANGES),
            ("fairlead.dev/sources", SOURCE_RANGES),
            ("fairlead.dev/loadBalancerSourceRanges", SOURCE_RANGES),
            ("Fairlead.dev/source-ranges", SOURCE_RANGES),
            ("fairlead.io/source-ranges", SOURCE_RANGES),
            ("farilead.dev/source-ranges", SOURCE_RANGES),
            ("fairlead-dev/source-ranges", SOURCE_RANGES),
            ("fairlead.dev.source-ranges", SOURCE_RANGES),
            ("source-ranges", SOURCE_RANGES),
            ("service.beta.kubernetes.io/source-ranges", SOURCE_RANGES),
            ("service.beta.kubernetes.io/load-balancer-source-range", LOAD_BALANCER_SOURCE_RANGES),
            ("service.kubernetes.io/load-balancer-source-ranges", LOAD_BALANCER_SOURCE_RANGES),
            ("nginx.ingress.kubernetes.io/allowlist-source-ranges", allowlist),
            ("ngnix.ingress.kubernetes.io/allowlist-source-range", allowlist),
            ("allow-list-source-range", allowlist),
            ("nginx.ingress.kubernetes.io/deny-list-source-range", DENY),
        ] {
            let guard = read(&[(key, "10.0.0.0/8"), (SOURCE_RANGES, "10.0.0.0/8")]);
            assert_eq!(guard.ranges(), Some(SourceRanges::default()), "{key}");
            assert!(guard.faults[0].message.ends_with(&format!("Did you mean {meant}?")), "{:?}", guard.faults);
        }
    }

    #[test]
    fn other_annotations_and_empty_values_are_no_guards() {
        for key in ["fairlead.dev/share-address", "example.com/source-ranges", "pod-cidr", "argocd.argoproj.io/sources"]
        {
            assert!(read(&[(key, "10.0.0.0/8")]).is_open(), "{key}");
        }
        assert!(read(&[(SOURCE_RANGES, " "), ("fairlead.dev/source-range", "")]).is_open());
    }

    #[test]
    fn only_a_label_with_our_prefix_was_meant_to_name_a_pool() {
        let labels = ["fairlead.dev/address-pool", "fairlead.dev.address-pool", "address-pool"];
        assert_eq!(labels.map(concerns_label), [true, true, false]);
    }

    #[test]
    fn a_guard_covers_those_that_admit_no_other_client() {
        let guard = |list| read(&[(SOURCE_RANGES, list)]);
        assert!(guard("10.0.0.0/9, 10.128.0.0/9").covers(&guard("10.0.0.0/8")));
        assert!(!guard("10.0.0.0/9").covers(&guard("10.0.0.0/8")));
        assert!(Guard::default().covers(&guard("10.0.0.0/8")) && !guard("10.0.0.0/8").covers(&Guard::default()));
    }
}
