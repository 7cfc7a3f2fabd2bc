//! Keeps a span's fields as a JSON object, for the log lines that are written within the span.
//!
//! Every request and job has a span, and few of them log anything. tracing-subscriber's own
//! formatter sorts the fields, and parses them again to add one. This one only appends.

use std::fmt::{self, Debug};

use serde::Serialize;
use tracing::field::{Field, Visit};
use tracing::span::Record;
use tracing_subscriber::field::RecordFields;
use tracing_subscriber::fmt::format::Writer;
use tracing_subscriber::fmt::{FormatFields, FormattedFields};

const TYPICAL_OBJECT_BYTES: usize = 256;

pub struct SpanFields;

impl<'writer> FormatFields<'writer> for SpanFields {
    fn format_fields<R: RecordFields>(
        &self,
        mut writer: Writer<'writer>,
        fields: R,
    ) -> fmt::Result {
        writer.write_str(&with_fields("{}", fields))
    }

    /// A field that is recorded again is in the object twice. The log line has its last value.
    fn add_fields(
        &self,
        current: &'writer mut FormattedFields<Self>,
        fields: &Record<'_>,
    ) -> fmt::Result {
        current.fields = with_fields(&current.fields, fields);
        Ok(())
    }
}

/// Returns a JSON object with `fields` added at its end.
fn with_fields(object: &str, fields: impl RecordFields) -> String {
    let mut open = OpenObject(Vec::with_capacity(TYPICAL_OBJECT_BYTES));
    open.0.extend_from_slice(object.strip_suffix('}').unwrap_or("{").as_bytes());
    fields.record(&mut open);
    open.0.push(b'}');
    String::from_utf8(open.0).expect("JSON is UTF-8")
}

/// The text of a JSON object, without its closing brace.
struct OpenObject(Vec<u8>);

impl OpenObject {
    fn add(&mut self, field: &Field, value: impl Serialize) {
        if self.0 != b"{" {
            self.0.push(b',');
        }
        serde_json::to_writer(&mut self.0, field.name()).expect("a name is a string");
        self.0.push(b':');
        serde_json::to_writer(&mut self.0, &value).expect("a value is a string, number or boolean");
    }
}

impl Visit for OpenObject {
    fn record_str(&mut self, field: &Field, value: &str) {
        self.add(field, value);
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.add(field, value);
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.add(field, value);
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.add(field, value);
    }

    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.add(field, format_args!("{value:?}"));
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};
    use tracing::field::Empty;

    use super::*;

    #[test]
    fn a_log_line_has_the_last_value_of_each_field_of_its_span() {
        let log = tempfile::NamedTempFile::new().unwrap();
        let logger = tracing_subscriber::fmt().json().fmt_fields(SpanFields);
        let logger = logger.with_writer(log.reopen().unwrap()).finish();
        tracing::subscriber::with_default(logger, || {
            let span = tracing::info_span!("job", count = Empty, user = Empty, id = Empty);
            span.record("count", 2).record("user", "first").record("user", "a \"b\"\n}");
            span.record("id", tracing::field::display("x"));
            span.in_scope(|| tracing::warn!("late"));
        });

        let text = std::fs::read_to_string(log.path()).unwrap();
        let line: Value = serde_json::from_str(&text).unwrap();
        let expected = json!({ "name": "job", "count": 2, "user": "a \"b\"\n}", "id": "x" });
        assert_eq!(line["span"], expected);
    }
}
