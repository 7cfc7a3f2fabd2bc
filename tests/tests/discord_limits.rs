use bellhook_delivery::channels::preview;
use bellhook_delivery::template::Template;
use bellhook_model::Event;
use bellhook_model::subscription::Method;
use bellhook_tests::{Value, discord, json};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

fn any_text() -> impl Strategy<Value = String> {
    ("[ *_\\\\`\\[<@a\n🚀]{0,8}", prop::sample::select(&[1, 40, 700][..]))
        .prop_map(|(text, times)| text.repeat(times))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn any_event_fits_discords_limits(
        event_type in "(stellar\\.)?[ *_a🚀]{1,60}",
        fields in prop::collection::vec((any_text(), any_text()), 0..14),
        is_templated: bool,
    ) {
        let texts: Vec<_> = fields.iter().map(|(_, text)| text.clone()).take(4).collect();
        let mut data: Value = fields.into_iter().collect();
        data["topics"] = json!(texts);
        let event = Event::of(&json!({ "event_id": "1", "event_type": event_type, "data": data })).unwrap();
        let template = Template::new("> {{ data.topics.0 }} {{ title }}", Method::Discord).ok().filter(|_| is_templated);
        let message: Value = preview(Method::Discord, template.as_ref(), &event).unwrap().text().parse().unwrap();
        prop_assert_eq!(discord::check(&message), Ok(()));
    }
}
