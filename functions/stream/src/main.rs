use bellhook_aws::lambda;
use bellhook_stream::Host;

fn main() -> lambda::Exit {
    lambda::serve_streaming(|store| bellhook_stream::router(store, Host::Lambda))
}
