//! JSON that is carried as text, so that no value changes on its way through.
//!
//! A tree such as `serde_json::Value` would round large numbers and refuse a lone surrogate. Here
//! input is rewritten once as [`Canonical`] text, and [`Json`] then reads that text in place.

mod canonical;
mod decimal;
mod object;
mod rewrite;
mod scan;
mod view;

pub use canonical::Canonical;
pub use decimal::{Decimal, Rounding};
pub use object::Object;
pub use rewrite::{BadJson, CanonicalText, MAX_DEPTH};
pub use view::Json;
