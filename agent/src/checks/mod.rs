//! Checks for causes of failed requests that several features share. Each reports what it finds as a
//! [problem](crate::engine::problems) of the object that the caller names.

pub mod certificates;
pub mod conditions;
pub mod dead_ends;
pub mod near_miss;
pub mod parents;
pub mod pods;
