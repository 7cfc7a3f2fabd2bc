use bellhook_aws::{Secrets, lambda};
use bellhook_outbound::Outbound;

fn main() -> lambda::Exit {
    lambda::consume(Secrets::EncryptionKeyAndSmtpUrl, async |store| {
        let outbound = Outbound::new(store.settings());
        Ok(bellhook_message::courier(store, outbound).await?)
    })
}
