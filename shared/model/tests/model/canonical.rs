use bellhook_model::Secret;
use bellhook_model::json::{Canonical, Decimal, Json};
use bellhook_model::signing::Signer;
use proptest::prelude::*;
use serde_json::Value;

/// Where RFC 8785 would round a number, and Bellhook keeps its digits.
const KEPT_DIGITS: [(&str, &str); 6] = [
    (
        "large_exponent_boundary",
        "[100000000000000000000,1e+21,1.5e+21,123456789012345678901,999999999999999999999]",
    ),
    ("integers_around_2_pow_53", ""),
    ("integers_64_and_128_bit", ""),
    (
        "shortest_round_trip",
        "[0.1,0.30000000000000004,0.1000000000000000055511151231257827,333333333.33333329,1e+23]",
    ),
    ("double_extremes", "[5e-324,2.2250738585072014e-308,1.7976931348623157e+308,1e-400]"),
    ("outside_jcs_number_overflow", ""),
];

#[test]
fn the_signing_vectors_pass() {
    let cases: Vec<Value> =
        serde_json::from_str(include_str!("../../../../tests/vectors/signing-vectors.json"))
            .unwrap();
    assert_eq!(cases.len(), 33);
    for case in cases {
        let [name, input, canonical, secret, signature] =
            ["name", "input", "canonical", "secret", "signature"]
                .map(|field| case[field].as_str().unwrap());
        let wanted = match KEPT_DIGITS.iter().find(|(kept, _)| *kept == name) {
            Some((_, "")) => input,
            Some((_, ours)) => ours,
            None => canonical,
        };
        assert_eq!(Canonical::parse(input).unwrap().text(), wanted, "{name}");
        assert_eq!(
            Signer::new(&Secret::new(secret)).unwrap().sign_body(canonical.as_bytes()),
            signature,
            "{name}"
        );
    }
}

#[test]
fn the_standard_signature_is_keyed_by_the_decoded_secret() {
    let signer =
        Signer::new(&Secret::new("whsec_AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=")).unwrap();
    assert_eq!(
        signer.sign_standard("msg_1", 1_700_000_000, r#"{"a":"é"}"#.as_bytes()),
        "v1,SXH+qmndEVuxj7BqXHHmdBfxQS+7TlPQ2/Ojqu9B6AE="
    );
}

fn any_json() -> impl Strategy<Value = Value> {
    let text = || {
        prop::collection::vec(
            prop_oneof![any::<char>(), prop::sample::select(&['"', '\\', ',', '}', ']', '\n'][..])],
            0..6,
        )
        .prop_map(String::from_iter)
    };
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from)
    ];
    leaf.prop_recursive(4, 40, 5, move |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..5).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..5).prop_map(Value::from_iter)
        ]
    })
}

fn rebuilt(json: Json<'_>) -> Value {
    let keys: Vec<Vec<u16>> = json.members().map(|(key, _)| key.encode_utf16().collect()).collect();
    assert!(keys.is_sorted());
    match json.as_str() {
        Some(text) => text.into(),
        None if json.is_object() => {
            json.members().map(|(key, value)| (key, rebuilt(value))).collect()
        }
        None if json.is_array() => json.items().map(rebuilt).collect(),
        None => json.text().parse().unwrap(),
    }
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn layout_does_not_count_and_no_value_changes(value in any_json()) {
        let canonical = Canonical::parse(&value.to_string()).unwrap();
        prop_assert_eq!(&canonical, &Canonical::parse(&format!("{value:#}\r\n")).unwrap());
        prop_assert_eq!(&canonical, &Canonical::parse(canonical.text()).unwrap());
        prop_assert_eq!(rebuilt(canonical.view()), value);
    }

    #[test]
    fn a_number_keeps_its_exact_value(number in "-?(0|[1-9][0-9]{0,30})(\\.[0-9]{1,25})?([eE][-+]?[0-9]{1,3})?") {
        prop_assert_eq!(Decimal::parse(Canonical::parse(&number).unwrap().text()), Some(Decimal::parse(&number).unwrap()));
    }

    #[test]
    fn decimals_compare_as_numbers_do(a: i128, b: i128, shift in 0..5usize) {
        let scaled = format!("{b}{}e-{shift}", "0".repeat(shift));
        prop_assert_eq!(Decimal::parse(&a.to_string()).cmp(&Decimal::parse(&scaled)), a.cmp(&b));
    }

    #[test]
    fn only_json_is_accepted(text in r#"[\[\]{}",:\\ue01.tn -]{0,12}"#) {
        prop_assert_eq!(Canonical::parse(&text).is_ok(), serde_json::from_str::<serde::de::IgnoredAny>(&text).is_ok());
    }
}
