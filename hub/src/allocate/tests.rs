use std::collections::{BTreeMap, BTreeSet};

use fairlead_proto::{Family, Port, Protocol};
use fairlead_runtime::Key;
use jiff::{SignedDuration, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};

use super::addresses::Ranges;
use super::{Claim, Slot, SlotAllocator, addresses, ports, slots};

const HTTP: Port = Port { number: 80, protocol: Protocol::Tcp };
const REST: SignedDuration = SignedDuration::from_secs(30);
/// Eight ports, on two pages.
const RANGE: std::ops::RangeInclusive<Slot> = 10_044..=10_051;

fn at(second: i64) -> Timestamp {
    Timestamp::from_second(1_000_000 + second).unwrap()
}

fn pool(cidrs: &[&str]) -> Ranges {
    Ranges::new(&cidrs.iter().map(|cidr| cidr.parse().unwrap()).collect::<Vec<_>>())
}

fn draft(allocator: &SlotAllocator, page: Slot) -> Option<BTreeMap<Slot, Claim>> {
    Some(allocator.draft(page)?.into_iter().map(|(slot, claim)| (slot, claim.clone())).collect())
}

fn commit(allocator: &mut SlotAllocator, slot: Slot) {
    let page = slots::page_of(slot);
    allocator.load(page, &draft(allocator, page).unwrap());
}

fn give(allocator: &mut SlotAllocator, owner: &str, pool: &Ranges, second: i64) -> Option<String> {
    let address = addresses::choose(allocator, &Key::parse(owner), pool, Family::IPv4, at(second), |_| false)?;
    allocator.take(addresses::slot(address), &Key::parse(owner), None);
    commit(allocator, addresses::slot(address));
    Some(address.to_string())
}

fn free(allocator: &mut SlotAllocator, address: &str, second: i64) {
    let slot = addresses::slot(address.parse().unwrap());
    allocator.release(slot, at(second));
    commit(allocator, slot);
}

fn request(owner: &Key, now: Timestamp) -> ports::Request<'_> {
    ports::Request { owner, port: HTTP, in_use: None, range: RANGE, rested_by: now - REST }
}

#[test]
fn a_pool_keeps_back_only_the_edges_of_real_networks() {
    let pool = pool(&["192.0.2.0/30", "192.0.2.1/32", "192.0.2.8/31", "2001:db8::/126"]);
    let listed =
        |family| pool.of(family).cloned().flatten().map(|s| addresses::address(s).to_string()).collect::<Vec<_>>();
    assert_eq!(listed(Family::IPv4), ["192.0.2.1", "192.0.2.2", "192.0.2.8", "192.0.2.9"]);
    assert_eq!(listed(Family::IPv6), ["2001:db8::1", "2001:db8::2", "2001:db8::3"]);
}

#[test]
fn a_released_address_goes_back_to_its_owner_and_last_to_another_tenant() {
    let (mut allocator, pool) = (SlotAllocator::default(), pool(&["192.0.2.0/31", "192.0.2.2/32"]));
    assert_eq!(give(&mut allocator, "east/a", &pool, 0).unwrap(), "192.0.2.0");
    assert_eq!(give(&mut allocator, "west/a", &pool, 0).unwrap(), "192.0.2.1");
    free(&mut allocator, "192.0.2.0", 1);
    assert_eq!(give(&mut allocator, "east/a", &pool, 2).unwrap(), "192.0.2.0");

    free(&mut allocator, "192.0.2.0", 3);
    free(&mut allocator, "192.0.2.1", 4);
    let given = ["west/b", "west/c", "west/d", "west/e"].map(|owner| give(&mut allocator, owner, &pool, 5));
    assert_eq!(given.each_ref().map(Option::as_deref), [Some("192.0.2.2"), Some("192.0.2.1"), Some("192.0.2.0"), None]);
}

#[test]
fn a_namespace_has_its_own_holders_alone_and_none_that_let_go() {
    let (mut allocator, pool) = (SlotAllocator::default(), pool(&["192.0.2.0/24"]));
    let given = ["east/a", "east/b", "east-2/a", "d/a"].map(|owner| give(&mut allocator, owner, &pool, 0).unwrap());
    free(&mut allocator, &given[0], 1);
    let holders = |namespace| allocator.holders(namespace).map(Key::to_string).collect::<Vec<_>>();
    assert_eq!(holders("east"), ["east/b"]);
    assert_eq!(holders(""), ["d/a", "east/b", "east-2/a"]);
}

#[test]
fn a_port_that_a_front_service_still_targets_goes_to_nobody_else() {
    let (mut allocator, owner) = (SlotAllocator::default(), Key::parse("east/a"));
    let first = *RANGE.start();
    assert_eq!(ports::choose(&mut allocator, &request(&owner, at(0)), |slot| slot == first), Some(first + 1));
    let its_own = ports::Request { in_use: Some(10_044), ..request(&owner, at(0)) };
    assert_eq!(ports::choose(&mut allocator, &its_own, |slot| slot == first), Some(first));
}

/// What a leader does. There are two, as when a frozen one wakes up, and each reads pages late.
#[derive(Clone, Debug)]
enum Step {
    Want(u8),
    Drop(u8),
    Write(bool),
    Read(bool),
    Restart,
    Wait(i64),
}

fn steps() -> impl Strategy<Value = Vec<(bool, Step)>> {
    let step = prop_oneof![
        4 => (0..12u8).prop_map(Step::Want),
        2 => (0..12u8).prop_map(Step::Drop),
        4 => any::<bool>().prop_map(Step::Write),
        4 => any::<bool>().prop_map(Step::Read),
        1 => Just(Step::Restart),
        1 => (1..40i64).prop_map(Step::Wait),
    ];
    prop::collection::vec((any::<bool>(), step), 0..300)
}

/// Runs `steps` with `choose` as the allocator. Pages are written by compare-and-swap, as in the API server, and
/// `handover` sees each slot that passes from one owner to another.
fn run(
    steps: Vec<(bool, Step)>,
    slots: std::ops::RangeInclusive<Slot>,
    choose: impl Fn(&mut SlotAllocator, &Key, Timestamp) -> Option<Slot>,
    handover: impl Fn(Timestamp, Timestamp),
) {
    let pages = [slots::page_of(*slots.start()), slots::page_of(*slots.end())];
    let mut stored: [(u32, BTreeMap<Slot, Claim>); 2] = Default::default();
    let mut leaders: [(SlotAllocator, [u32; 2]); 2] = Default::default();
    let mut now = at(0);
    let owner = |number: u8| Key::new(format!("tenant-{}", number % 3), number.to_string());
    for (leader, step) in steps {
        let (allocator, versions) = &mut leaders[usize::from(leader)];
        match step {
            Step::Want(number)
                if allocator.held_by(&owner(number)).count() == 0 && allocator.awaited_by(&owner(number)).is_none() =>
            {
                match choose(allocator, &owner(number), now) {
                    Some(slot) => {
                        assert!(slots.contains(&slot) && allocator.holder(slot).is_none());
                        allocator.take(slot, &owner(number), Some(HTTP));
                    }
                    None => {
                        let resting =
                            |slot| allocator.claim(slot).and_then(|c| c.released).is_some_and(|at| at + REST > now);
                        assert!(
                            slots.clone().all(|slot| allocator.holder(slot).is_some() || resting(slot)),
                            "there was room"
                        );
                    }
                }
            }
            Step::Want(_) => {}
            Step::Drop(number) => {
                let held: BTreeSet<Slot> = allocator.held_by(&owner(number)).map(|(slot, _)| slot).collect();
                held.into_iter().for_each(|slot| allocator.release(slot, now));
            }
            Step::Write(page) => {
                let page = usize::from(page);
                let Some(new) = draft(allocator, pages[page]).filter(|_| versions[page] == stored[page].0) else {
                    continue;
                };
                for (slot, old) in stored[page].1.iter().filter(|(slot, old)| new[*slot].owner != old.owner) {
                    handover(old.released.unwrap_or_else(|| panic!("{slot} was taken from its holder")), now);
                }
                stored[page] = (versions[page] + 1, new);
            }
            Step::Read(page) => {
                let page = usize::from(page);
                allocator.load(pages[page], &stored[page].1);
                versions[page] = stored[page].0;
            }
            Step::Restart => allocator.abandon(),
            Step::Wait(seconds) => now += SignedDuration::from_secs(seconds),
        }
    }
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(2), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_port_passes_on_only_once_released_and_rested(steps in steps()) {
        let choose = |allocator: &mut SlotAllocator, owner: &Key, now| ports::choose(allocator, &request(owner, now), |_| false);
        run(steps, RANGE, choose, |released, now| assert!(released + REST <= now));
    }

    #[test]
    fn an_address_passes_on_only_once_released(steps in steps()) {
        let pool = pool(&["192.0.2.60/31", "192.0.2.62/31", "192.0.2.64/31"]);
        let slots = addresses::slot([192, 0, 2, 60].into())..=addresses::slot([192, 0, 2, 65].into());
        let choose = |allocator: &mut SlotAllocator, owner: &Key, now| {
            addresses::choose(allocator, owner, &pool, Family::IPv4, now, |_| false).map(addresses::slot)
        };
        run(steps, slots, choose, |released, now| assert!(released <= now));
    }
}
