use bellhook_aws::lambda;

fn main() -> lambda::Exit {
    lambda::on_invocation(bellhook_ingest::publish)
}
