//! Holds the hub's checks of Secrets against a real Envoy, where one bad Secret can block a listener.
//!
//! Each sample is a key and its chain from `openssl`, which protect nothing. Two keys also have the attribute that
//! Windows adds. The samples are files so that a seed always gives the same mutants, and any `SEED` gives further ones.
//! Envoy loads a certificate whatever its dates, so the samples need no renewal.

mod mutate;

use fairlead_pki::secret::{check, from_pem};
use fairlead_proto::{Secret, SecretContent};
use pem::Pem;
use rand::RngExt;

use self::mutate::mutate;
use super::rig::Rig;
use super::rig::gateway::{Gateway, yaml};
use super::seeded;

const SAMPLES: [&str; 5] = [
    include_str!("rsa-pkcs8.pem"),
    include_str!("rsa-pkcs8-attributes.pem"),
    include_str!("rsa-pkcs1-version-1.pem"),
    include_str!("p256-pkcs8-no-common-name.pem"),
    include_str!("p384-sec1-chain.pem"),
];
const MUTANTS_PER_SAMPLE: usize = 100;

fn secret(content: SecretContent) -> Secret {
    from_pem(yaml("{kind: Secret, namespace: shop, name: web, uid: u}"), content)
}

fn identity(blocks: &[Pem]) -> Secret {
    secret(SecretContent::Certificate { chain: &pem::encode_many(&blocks[1..]), key: &pem::encode(&blocks[0]) })
}

fn authorities(blocks: &[Pem]) -> Secret {
    secret(SecretContent::Authorities(&pem::encode_many(&blocks[1..])))
}

/// Gives Envoy each sample, and mutants of it, as the Secret `name`. A server and a backend's client both use it.
async fn compare_with_envoy(name: &str, to_secret: fn(&[Pem]) -> Secret, seeds: u64) {
    let (rig, samples) = (Rig::start().await, SAMPLES.map(|sample| pem::parse_many(sample).unwrap()));
    let mut gateway = Gateway::new(443, "{mode: HTTPS, certificates: [tls], clientValidation: {authorities: ca}}");
    gateway.destination('a', "tls: {serverName: a.test, authorities: ca, clientCertificate: tls}");
    gateway.rules(&["shares: @a"]);
    gateway.secrets = [("tls".into(), identity(&samples[0])), ("ca".into(), authorities(&samples[0]))].into();
    let mut rejection = async |secret: Secret| {
        gateway.secrets.insert(name.into(), secret);
        rig.set("east/edge", gateway.render()).await.rejected.into_values().next()
    };

    let (mut accepted, mut refused, mut rejected, mut missed) = (0, 0, 0, Vec::new());
    for mut rng in seeded(seeds) {
        for (number, sample) in samples.iter().enumerate() {
            let original = to_secret(sample);
            assert_eq!((check(&original), rejection(original.clone()).await), (Ok(()), None), "sample {number}");
            for round in 0..MUTANTS_PER_SAMPLE {
                let at = if rng.random_bool(0.2) { 0 } else { rng.random_range(1..sample.len()) };
                let mut blocks = sample.clone();
                let (der, change) = mutate(&mut rng, sample[at].contents());
                blocks[at] = Pem::new(sample[at].tag(), der);
                let mutant = to_secret(&blocks);
                if mutant == original {
                    continue;
                } else if check(&mutant).is_ok() {
                    accepted += 1;
                    let cause = rejection(mutant).await;
                    missed.extend(cause.map(|cause| format!("sample {number}, block {at}, {change}: {cause}")));
                } else if round % 10 == 0 {
                    refused += 1;
                    rejected += usize::from(rejection(mutant).await.is_some());
                }
            }
        }
    }
    println!("Envoy got {accepted} accepted mutants, and rejected {rejected} of {refused} refused ones");
    assert!(missed.is_empty(), "the hub accepts what Envoy rejects:\n{}", missed.join("\n"));
    assert!(accepted > refused && rejected > refused / 2, "too few mutants to show a difference");
}

#[tokio::test]
async fn envoy_accepts_every_certificate_and_key_that_the_hub_accepts() {
    compare_with_envoy("tls", identity, 3).await;
}

#[tokio::test]
async fn envoy_accepts_all_authorities_that_the_hub_accepts() {
    compare_with_envoy("ca", authorities, 1).await;
}
