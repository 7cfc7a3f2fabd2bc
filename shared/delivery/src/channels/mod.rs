//! The channels. Each has one file, with its address, limits, key scope and message, and what
//! each answer means. The file begins with a [`Channel`], which the rest of Bellhook reads.
//! A large channel, such as Discord, keeps its parts in a folder beside that file.
//! The list of channels is in `shared/model/src/subscription/method.rs`.
//!
//! A channel that speaks HTTP, such as `slack.rs`, also has its transport in its file. The SMTP
//! and AWS clients are in the message function, so that the other functions need not link them.

mod common;

use bellhook_model::json::{Canonical, Json};
use bellhook_model::subscription::Method;
use bellhook_model::{Event, Invalid};

use crate::template::Template;
pub use common::channel::{AddressRules, Channel, Service, TransportContext};
pub(crate) use common::json::body as json_body;
pub(crate) use common::pacer::Pacer;
pub(crate) use common::redirects::Redirects;

/// Declares a module for each line of the list of channels, and [`of`] to find its `CHANNEL`.
macro_rules! define_modules {
    ($(($variant:ident, $file:ident, $address_kind:ident),)*) => {
        $(pub mod $file;)*

        /// Returns the description of the channel that `method` names.
        pub fn of(method: Method) -> &'static Channel {
            match method {
                $(Method::$variant => &$file::CHANNEL,)*
            }
        }
    };
}

bellhook_model::list_channels!(define_modules);

/// Compiles a user's template, with the escaping that the channel needs.
pub fn compile_template(method: Method, source: &str) -> Result<Template, Invalid> {
    let Some(markup) = of(method).markup else {
        let problem = "a stream sends events as they are, and takes no template";
        return Err(Invalid::new("template", problem));
    };
    Template::new(source, markup)
}

/// Returns what the channel would send for `event`.
pub fn preview(
    method: Method,
    template: Option<&Template>,
    event: &Event,
) -> Result<Canonical, Invalid> {
    let message = (of(method).preview)(template, event)?;
    Canonical::parse(&message).map_err(|error| Invalid::new("template", error.to_string()))
}

/// Refuses a scheduled notification's payload if the channel could never send it.
pub fn check_payload(method: Method, payload: Json<'_>) -> Result<(), Invalid> {
    (of(method).check_scheduled)(payload).map_err(|invalid| invalid.within("payload"))
}
