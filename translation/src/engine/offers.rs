//! What the hub says may be imported. Offers outlive the stream that brought them: a disconnect withdraws nothing.

use std::collections::BTreeMap;

use fairlead_proto::{Offer, Offers};
use fairlead_runtime::Key;

/// What tells an offer from the others: its namespace, and `NAME/EXPORTER`.
pub fn offer_key(exporter: &str, namespace: &str, name: &str) -> Key {
    Key::new(namespace, format!("{name}/{exporter}"))
}

#[derive(Default)]
pub(super) struct OfferCache {
    /// The offers in force. `None` until the first listing is complete.
    pub offers: Option<BTreeMap<Key, Offer>>,
    /// The present stream's listing, until it is complete.
    listing: Option<BTreeMap<Key, Offer>>,
}

impl OfferCache {
    pub fn on_connect(&mut self) {
        self.listing = Some(BTreeMap::new());
    }

    /// Returns the offers that have changed.
    pub fn hear(&mut self, Offers { offered, withdrawn, complete }: Offers) -> Vec<Key> {
        let key = |offer: &Offer| offer_key(&offer.exporter, &offer.namespace, &offer.name);
        let Some(offers) = self.listing.as_mut().or(self.offers.as_mut()) else { return Vec::new() };
        let named = withdrawn.iter().chain(&offered).map(key).collect();
        withdrawn.iter().for_each(|offer| drop(offers.remove(&key(offer))));
        offers.extend(offered.into_iter().map(|offer| (key(&offer), offer)));
        if self.listing.is_none() {
            return named;
        }
        let Some(new) = self.listing.take_if(|_| complete) else { return Vec::new() };
        let old = self.offers.take().unwrap_or_default();
        let changed = old.keys().chain(new.keys()).filter(|key| old.get(key) != new.get(key)).cloned().collect();
        self.offers = Some(new);
        changed
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offers(names: &[&str], complete: bool) -> Offers {
        let offer = |name: &&str| Offer { exporter: "east".into(), name: (*name).into(), ..Default::default() };
        Offers { offered: names.iter().map(offer).collect(), withdrawn: Vec::new(), complete }
    }

    #[test]
    fn only_a_complete_listing_withdraws_what_it_leaves_out() {
        let mut offer_cache = OfferCache::default();
        offer_cache.on_connect();
        assert_eq!(offer_cache.hear(offers(&["a", "b"], true)).len(), 2);
        offer_cache.on_connect();
        assert!(offer_cache.hear(offers(&["a"], false)).is_empty());
        assert_eq!(offer_cache.offers.as_ref().unwrap().len(), 2);
        assert_eq!(offer_cache.hear(offers(&[], true)), [offer_key("east", "", "b")]);
    }
}
