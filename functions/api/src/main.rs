use bellhook_api::Host;
use bellhook_aws::lambda;
use bellhook_outbound::Outbound;

fn main() -> lambda::Exit {
    lambda::serve(|store| {
        bellhook_api::router(Outbound::new(store.settings()), store, Host::Lambda)
    })
}
