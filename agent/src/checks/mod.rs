//! Checks for causes of failed requests that several sources have in common. Each reports what it finds as a problem
//! of the object that the caller names.

pub mod certificates;
pub mod conditions;
pub mod dead_ends;
pub mod near_miss;
pub mod pods;
use crate::cache::Service;
use crate::engine::Registry;

pub(crate) fn register(registry: &mut Registry) {
    registry.for_each::<Service>(near_miss::SERVICE);
    registry.check_desired(dead_ends::review);
    registry.check_desired(pods::review);
}
