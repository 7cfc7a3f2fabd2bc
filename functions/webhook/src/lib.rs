//! Takes jobs off the webhook queue and sends them. The attempt loop is the delivery crate's.

use bellhook_delivery::Courier;
use bellhook_delivery::channels::webhook::Webhook;
use bellhook_model::subscription::Method;
use bellhook_outbound::Outbound;
use bellhook_store::Store;

pub fn courier(store: Store, outbound: Outbound) -> Courier {
    Courier::new(store).with(Method::Webhook, Webhook(outbound))
}
