//! JSON that is carried as text, so that no value changes on its way through.
//!
//! A general-purpose tree would round large numbers and refuse a lone surrogate. Here input is
//! put in canonical form once, and from then on is only looked at.

mod canonical;
mod decimal;
mod scan;
mod view;

pub use canonical::{BadJson, Canonical, MAX_DEPTH};
pub use decimal::Decimal;
pub use view::Json;
