//! Templates, which shape the message that a channel sends.

mod properties;

use bellhook_tests::xdr::{self, XLM};

use crate::prelude::*;

#[tokio::test]
async fn a_template_is_previewed_on_a_real_event_with_values_escaped_for_the_channel() {
    let app = App::start().await;
    let event = r#"{"event_type":"order.paid","event_id":"1",
        "data":{"who":"*<b>\"\n","big":12345678901234567890123,"tags":["a","b"]}}"#;
    app.post("/events", event).await;
    app.until("/events", "/last_sequence", 1).await;
    let preview = async |method: &str, template: &str| {
        let request = json!({ "delivery_method": method, "template": template, "event_id": "1" });
        app.send("POST", "/preview/template", request).await
    };
    let template = "**{{ data.who }}** {{ data.big | decimals(7) }}\
        {% for tag in data.tags %} {{ tag | upper }}{% endfor %}{{ data.no.such }}";
    let cases = [
        ("discord", "/embeds/0/description", "**\\*\\<b\\>\"\n** 1234567890123456.7890123 A B"),
        ("slack", "/text", "***&lt;b&gt;\"\n** 1234567890123456.7890123 A B"),
        ("email", "/subject", "***<b>\" ** 1234567890123456.7890123 A B"),
        ("sms", "", "***<b>\" ** 1234567890123456.7890123 A B"),
    ];
    for (method, pointer, wanted) in cases {
        let previewed = preview(method, template).await.ok();
        assert_eq!(previewed["message"].pointer(pointer).unwrap(), wanted, "{method}");
    }

    let template = r#"{"who": {{ data.who }}, "big": {{ data.big }}, "tags": {{ data.tags }}}"#;
    let wanted = r#"{"big":12345678901234567890123,"tags":["a","b"],"who":"*<b>\"\n"}"#;
    let previewed = preview("webhook", template).await.text;
    assert!(previewed.contains(wanted), "{previewed}");
}

/// What `method` would send for the event. A null `template` gives the default message.
async fn message(app: &App, event_id: &Value, method: &str, template: Value) -> Value {
    let request = json!({ "delivery_method": method, "template": template, "event_id": event_id });
    app.post("/preview/template", request).await["message"].take()
}

#[tokio::test]
async fn a_url_in_a_memo_is_no_link_on_any_channel_and_the_transactions_link_stays() {
    let watching = Watching::start(json!({})).await;
    let memo = xdr::with_memo(1, xdr::string("https://gift.example.com/a"));
    watching.rpc.emit(XLM, &xdr::transfer(1, 2), memo);
    let app = &watching.app;
    let event = app.until("/events", "/last_sequence", 1).await["events"][0].take();
    let hash = text(&event["data"]["tx_hash"]);
    let link = format!("https://stellar.expert/explorer/testnet/tx/{hash}");
    let bracketed = "https[:]//gift.example[.]com/a";
    let cases = [
        ("discord", "/embeds/0/description", r"https\://gift.example\.com/a"),
        ("slack", "/text", bracketed),
        ("email", "/text", bracketed),
        ("sms", "", bracketed),
    ];
    for (method, pointer, wanted) in cases {
        let template = json!("{{ data.token.memo }} {{ link }}");
        let templated = message(app, &event["event_id"], method, template).await;
        assert_eq!(templated.pointer(pointer).unwrap(), &format!("{wanted} {link}"), "{method}");

        let default = message(app, &event["event_id"], method, Value::Null).await.to_string();
        assert!(default.contains("//gift") && !default.contains("https://gift"), "{default}");
        assert_eq!(default.contains(&link), method != "sms", "{default}");
    }
}

#[tokio::test]
async fn shortening_a_memo_for_an_sms_makes_no_link() {
    let watching = Watching::start(json!({})).await;
    // The memo has no top-level domain until it is cut after `.com`.
    let memo = xdr::with_memo(1, xdr::string("claim-your-reward.comxxxx"));
    watching.rpc.emit(XLM, &xdr::transfer(1, 2), memo);
    let app = &watching.app;
    let event = app.until("/events", "/last_sequence", 1).await["events"][0].take();

    let sms = message(app, &event["event_id"], "sms", Value::Null).await;
    assert_mentions(&sms, "Memo: claim-your-reward...");
}

#[tokio::test]
async fn an_applications_url_is_a_link_in_a_chat_only_if_the_template_asks() {
    let app = App::start().await;
    let url = "https://example.com/a_(b)?c=1&d=|";
    let data = json!({ "url": url, "words": "EXAMPLE.COM, пример.рф, order.paid 1.5 at 10:30." });
    let id = json!(app.publish(json!({ "link": "http://example.org", "data": data })).await);
    let cases = [
        ("slack", "{{ data.words }}", "EXAMPLE[.]COM, пример[.]рф, order.paid 1.5 at 10:30."),
        ("slack", "{{ link }}", "http[:]//example[.]org"),
        (
            "slack",
            "<{{ data.url | as_link }}|Open>",
            "<https://example.com/a_%28b%29?c=1&amp;d=%7C|Open>",
        ),
        ("slack", "{{ '<!here> a.com' | as_link }}", "&lt;!here&gt; a[.]com"),
        ("email", "{{ data.url }}", url),
    ];
    for (method, template, wanted) in cases {
        assert_eq!(message(&app, &id, method, json!(template)).await["text"], wanted);
    }
    let encoded = "https://example.com/a_%28b%29?c=1&d=%7C";
    let discord = message(&app, &id, "discord", json!("[Open]({{ data.url | as_link }})")).await;
    assert_eq!(discord["embeds"][0]["description"], format!("[Open]({encoded})"));
    let webhook = message(&app, &id, "webhook", json!("[{{ data.url | as_link }}]")).await;
    assert_eq!(webhook, json!([encoded]));
}

#[tokio::test]
async fn a_template_is_checked_when_it_is_saved() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let cases = [
        ("{{ data", "syntax error"),
        ("{{ data | uper }}", "did you mean `upper`"),
        ("{% set a = 1 %}", "can be used"),
        ("{{ 'a' * 999999999 }}", "arithmetic"),
        ("{% for a in [data, data] %}{% endfor %}", "lists"),
        ("{{ range(9) }}", "calls"),
        ("{% for a in (data, data) %}{% endfor %}", "lists"),
        ("{{ {'a': data} }}", "maps"),
        ("{{ data.total - 1 }}", "arithmetic"),
        ("{{ data.items() }}", "calls"),
        ("{% for a in data recursive %}{% endfor %}", "can be used"),
        ("{{ data is not defnied }}", "did you mean `defined`"),
        ("{{ data | compare('<', 1) }}", "unknown filter"),
        ("{{ data | truncate(length=3) }}", "have no names"),
        (r#"{"path": "C:\{{ data.id }}"}"#, "cannot follow a backslash"),
        ("{{ data.total | round(1.5) }}", "precision must be a whole number from -80 to 80"),
        ("{{ data.total | round(81) }}", "precision must be a whole number"),
        ("{{ data.total | round(2, 'up') }}", "'common', 'ceil' or 'floor', not `up`"),
        ("{{ data.total | round(2, 'ceil', 1) }}", "too many arguments"),
        ("{{ data.total | group_digits(3) }}", "separator must be one character"),
        ("{{ data.total | group_digits('.') }}", "must differ"),
        ("{{ dta.total }}", "did you mean `data`"),
        ("{ {{ title }} }", "not valid JSON"),
    ];
    for (template, words) in cases {
        let body = json!({
            "event_types": ["a"],
            "delivery_method": "webhook",
            "webhook_url": receiver.url,
            "template": template,
        });
        app.send("POST", "/subscribe", body).await.is_error(400, words);
    }
}

#[tokio::test]
async fn a_template_that_exceeds_a_bound_fails_only_that_delivery() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let template =
        "[{% for a in data.n %}{% for b in data.n %}{{ data.pad }},{% endfor %}{% endfor %}0]";
    app.webhook(&receiver, json!({ "template": template })).await;
    for (data, reason) in [
        (json!({ "n": vec![0; 5_000], "pad": 1 }), "too many steps"),
        (json!({ "n": [0, 0], "pad": "x".repeat(20_000) }), "64 KB"),
    ] {
        let event_id = app.publish(json!({ "data": data })).await;
        let event =
            app.until(&format!("/events/{event_id}"), "/deliveries/0/outcome", "failed").await;
        assert!(text(&event["deliveries"][0]["reason"]).contains(reason), "{event}");
    }
    app.publish(json!({ "data": { "n": [0], "pad": "x" } })).await;
    assert_eq!(receiver.wait_for(1).await[0].text, r#"["x",0]"#);
}

async fn as_sms(app: &App, template: &str) -> Reply {
    let request = json!({ "delivery_method": "sms", "template": template, "event_id": "1" });
    app.send("POST", "/preview/template", request).await
}

#[tokio::test]
async fn comparisons_read_amounts_as_numbers() {
    let app = App::start().await;
    let event = r#"{"event_type":"a","event_id":"1","data":{"small":"5","memo":"007","in":2.5,
        "wide":"340282366920938463463374607431768211457","big":12345678901234567890123,
        "day":"2030-01-02","all":["5",70]}}"#;
    app.post("/events", event).await;
    app.until("/events", "/last_sequence", 1).await;
    let cases = [
        ("data.small > 1000000000", false),
        ("data.small > '1000000000'", false),
        ("data.small|decimals(7) >= 1000", false),
        ("1>=data.small|decimals(7)", true),
        ("data.small == 5 and data.small != 6", true),
        ("data.wide > '340282366920938463463374607431768211456'", true),
        ("data.big < 12345678901234567890124 and data.big == '12345678901234567890123'", true),
        ("data.memo == '7'", false),
        ("data.day < '2030-11-01'", true),
        ("data.absent < 1 or data.absent >= 1", false),
        ("-3 < data.in and not data['in'] <= -3", true),
        ("(data.small < 10) == (data.all[1] > 9)", true),
        ("data.small in [4, 5] and 6 not in data.all and '-01' in data.day", true),
        ("'small' not in data", false),
        ("data.day >= '2026' and data.not != 1 and -2 in [1, -2] and not data.not in [1]", true),
        ("(data.small < 10 if data.small == 5 else false)", true),
    ];
    for (condition, holds) in cases {
        let template = format!("{{% if {condition} -%}} true {{%- else %}}false{{% endif %}}");
        assert_eq!(as_sms(&app, &template).await.ok()["message"], holds.to_string(), "{condition}");
    }
    let around = "é < {% for n in data.all if n > 9 %}{{ n > 69 }} {{ 'a > b' }}{% endfor %}";
    assert_eq!(as_sms(&app, around).await.ok()["message"], "é < true a > b");
    as_sms(&app, "{{ data.day > 5 }}").await.is_error(400, "not both numbers");
    as_sms(&app, "{{ 1 < data.small < 9 }}").await.is_error(400, "cannot be chained");
}

#[tokio::test]
async fn a_search_of_a_long_list_is_refused() {
    let app = App::start().await;
    app.publish(json!({ "event_id": "1", "data": vec![1; 1_001] })).await;
    as_sms(&app, "{{ 2 in data }}").await.is_error(400, "at most 1000 items");
}

#[tokio::test]
async fn no_template_is_deep_enough_to_overflow_the_stack() {
    let app = App::start().await;
    app.publish(json!({ "event_id": "1" })).await;
    let nestings = [
        ("", ".a"),
        ("", "|upper"),
        ("", "[0]"),
        ("", " and 1"),
        ("", " if 1"),
        ("", " if 1 else 1"),
        ("", " is defined"),
        ("-", ""),
        ("not ", ""),
        ("(", ")"),
        ("[", "]"),
        ("1<(", ")"),
        ("1~(", ")"),
        ("1<1~(", ")"),
        ("", "~1"),
        ("", ".0"),
    ];
    let branches =
        [("{%if 1%}", "{%endif%}"), ("{%for a in 'a'%}", "{%endfor%}"), ("{%elif 0%}", "")];
    for (before, after) in nestings {
        let tag = |depth| format!("{{{{ {}data{} }}}}", before.repeat(depth), after.repeat(depth));
        let too_deep = as_sms(&app, &tag(4_000 / (before.len() + after.len()))).await;
        too_deep.is_error(400, "may have");
        for (open, close) in branches {
            // These are the deepest that fit in a tag, for nestings of four steps down to one.
            for depth in [19, 26, 39, 79] {
                let inner = format!("{}{}{}", open.repeat(49), tag(depth), close.repeat(49));
                let status = as_sms(&app, &format!("{{%if 1%}}{inner}{{%endif%}}")).await.status;
                assert!(matches!(status, 200 | 400), "{inner}");
            }
        }
    }
    let chain = format!("{{%if 0%}}{}{{%endif%}}", "{%elif 0%}".repeat(400));
    as_sms(&app, &chain).await.is_error(400, "50 of `if`");
}

#[tokio::test]
async fn only_real_tags_are_checked_and_rewritten() {
    let app = App::start().await;
    app.publish(json!({ "event_id": "1", "data": { "rows": [["5", "70"]] } })).await;
    let cases = [
        ("{% raw %}{{ a + b > c }}{% endraw %}", "{{ a + b > c }}"),
        ("{%- raw -%} {# {%+ endraw %}{{ '5' < 10 }} #}", "{# true #}"),
        ("{# {{ a + b }} {% raw %} #}{{ '5' < 10 }}", "true"),
        (r#"{{ "}} \" > {{" }} {{ '\' %}' ~ ('5' < 10) }}"#, r#"}} " > {{ ' %}true"#),
        ("a {{- data.rows.0.0 < 1e+1 -}} b", "atrueb"),
        ("{{ '5' < 10. and '5' < 0xA and '5' < 1_0 and '5' > 5e-1 }}", "true"),
        ("{% for (a, b) in data.rows if a < b %}{{ b[:1] }}{% endfor %}", "7"),
        ("{{ data.no is not defined and -1 in [none, (-1), 'a' 'b'] }}", "true"),
    ];
    for (template, wanted) in cases {
        assert_eq!(as_sms(&app, template).await.ok()["message"], wanted, "{template}");
    }
}

#[tokio::test]
async fn a_json_template_builds_sentences_from_an_events_values() {
    let app = App::start().await;
    let receiver = Receiver::start().await;
    let template = r#"{
        "text": "\"{{ data.who }}\" paid {{ data.total | round(2) | group_digits }}{{ data.no }}",
        "joined": {{ data.who ~ ": " ~ data.total ~ data.note ~ " " ~ data.paid }},
        "branched": {% if data.paid %}"yes, {% else %}"no, {% endif %}{{ data.tags }}",
        "{{ data.paid }}": {{ data.total | round(1) }}
    }"#;
    app.webhook(&receiver, json!({ "template": template })).await;
    let who = "\",\"admin\":\"\\\n";
    let data = json!({ "who": who, "total": 1234.56, "paid": true, "note": null, "tags": ["a"] });
    app.publish(json!({ "data": data })).await;

    let body: Value = serde_json::from_str(&receiver.wait_for(1).await[0].text).unwrap();
    let wanted = json!({
        "text": format!("\"{who}\" paid 1,234.56"),
        "joined": format!("{who}: 1234.56 true"),
        "branched": r#"yes, ["a"]"#,
        "true": 1234.6,
    });
    assert_eq!(body, wanted);
}

#[tokio::test]
async fn joined_text_is_escaped_and_bounded() {
    let app = App::start().await;
    let data = json!({ "who": "<!here>", "long": "x".repeat(40_000) });
    let id = json!(app.publish(json!({ "event_id": "1", "data": data })).await);
    let template = "{{ 'a' ~ data.who|upper ~ 1 if 'a' ~ 1 == 'a1' and 1 ~ 0 > 9 else 'b' }}";
    assert_eq!(message(&app, &id, "slack", json!(template)).await["text"], "a&lt;!HERE&gt;1");
    as_sms(&app, "{{ (data.long ~ data.long) | length }}").await.is_error(400, "64 KB");
    let repeated = "{% for a in data.long %}{% if data.long ~ a %}{% endif %}{% endfor %}";
    as_sms(&app, repeated).await.is_error(400, "too many steps");
}

#[tokio::test]
async fn a_whole_number_above_64_bits_keeps_its_digits() {
    let app = App::start().await;
    app.post("/events", r#"{"event_type":"a","event_id":"1","data":100000000000000000000}"#).await;
    app.until("/events", "/last_sequence", 1).await;
    let template = "{{ data }} {{ data | decimals(18) }} {{ data | round }}";
    let wanted = "100000000000000000000 100 100000000000000000000";
    assert_eq!(as_sms(&app, template).await.ok()["message"], wanted);
}

#[tokio::test]
async fn numbers_are_rounded_and_grouped_exactly() {
    let app = App::start().await;
    let largest = "115792089237316195423570985008687907853269984665640564039457584007913129639935";
    let data = json!({ "units": "12345678950000", "largest": largest, "places": 1, "word": "abc" });
    app.publish(json!({ "event_id": "1", "data": data })).await;
    let cases = [
        ("data.units | decimals(7) | round(2)", "1234567.90"),
        ("data.units | decimals(7) | round(2, 'floor')", "1234567.89"),
        ("data.units | decimals(7) | round(data.places, 'ceil')", "1234567.9"),
        ("data.units | decimals(7) | round(-3)", "1235000"),
        ("data.units | decimals(7) | round(2) | group_digits", "1,234,567.90"),
        ("data.units | decimals(7) | round(2) | group_digits('.', ',')", "1.234.567,90"),
        (
            "data.largest | decimals(18) | round(2) | group_digits(' ')",
            "115 792 089 237 316 195 423 570 985 008 687 907 853 269 984 665 640 564 039 457.58",
        ),
        ("1.005 | round(2)", "1.01"),
        ("-2.5 | round", "-3"),
        ("'-0.004' | round(2)", "0.00"),
        ("'999.999' | round(2) | group_digits", "1,000.00"),
        ("-123456 | group_digits", "-123,456"),
        ("'1.5e6' | group_digits", "1,500,000"),
        ("data.no | round | group_digits | default('none')", "none"),
    ];
    for (expression, wanted) in cases {
        let template = format!("{{{{ {expression} }}}}");
        assert_eq!(as_sms(&app, &template).await.ok()["message"], wanted, "{expression}");
    }
    as_sms(&app, "{{ data.word | round }}").await.is_error(400, "`round` needs a number");
    as_sms(&app, "{{ 1 | round(data.word) }}").await.is_error(400, "precision must be");
    as_sms(&app, "{{ '1e999999999' | group_digits }}").await.is_error(400, "up to 200 digits");
}
