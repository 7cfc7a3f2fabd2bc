//! Takes jobs off the discord queue and sends them. The attempt loop is the delivery crate's.

use bellhook_delivery::Courier;
use bellhook_delivery::channels::discord::Discord;
use bellhook_model::subscription::Method;
use bellhook_outbound::Outbound;
use bellhook_store::Store;

pub fn courier(store: Store, outbound: Outbound) -> Courier {
    Courier::new(store).with(Method::Discord, Discord(outbound))
}
