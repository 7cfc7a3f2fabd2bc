use bellhook_model::settings::{DEFINITIONS, Environment};
use bellhook_model::{Invalid, Settings};

fn read(variables: &[(&str, &str)]) -> Result<Settings, Invalid> {
    Settings::read(|name| {
        variables.iter().find(|(given, _)| *given == name).map(|(_, value)| (*value).into())
    })
}

#[test]
fn our_name_wins_over_a_predecessors_and_blank_is_unset() {
    let cap = |variables| read(variables).unwrap().max_subscriptions_per_user;
    assert_eq!(cap(&[]), 50);
    assert_eq!(
        cap(&[
            ("BELLHOOK_MAX_SUBSCRIPTIONS_PER_USER", " "),
            ("NEOTOMA_MAX_SUBSCRIPTIONS_PER_USER", "7\r")
        ]),
        7
    );
    assert_eq!(
        cap(&[
            ("BELLHOOK_MAX_SUBSCRIPTIONS_PER_USER", "8"),
            ("NEOTOMA_MAX_SUBSCRIPTIONS_PER_USER", "7")
        ]),
        8
    );
}

#[test]
fn another_programs_variable_can_tighten_the_rules_and_not_relax_them() {
    assert_eq!(read(&[("NODE_ENV", "production")]).unwrap().environment, Environment::Production);
    assert_eq!(read(&[("NODE_ENV", "development")]).unwrap().environment, Environment::Unset);
}

#[test]
fn an_error_names_the_variable_and_not_its_value() {
    assert_eq!(
        read(&[("BELLHOOK_ADMIN_KEY", "hunter2")]).unwrap_err().to_string(),
        "BELLHOOK_ADMIN_KEY: must be at least 16 characters long"
    );
    assert_eq!(read(&[("ARCHIVE_AFTER_MS", "7d")]).unwrap_err().field, "ARCHIVE_AFTER_MS");
}

#[test]
fn the_settings_page_is_the_table() {
    let code = |text: &str| if text.is_empty() { String::new() } else { format!("`{text}`") };
    let row = |setting: &bellhook_model::settings::Definition| {
        let aliases: String =
            setting.aliases.iter().map(|alias| format!(" Also read as `{alias}`.")).collect();
        format!(
            "| `{}` | {} | {}{aliases} |\n",
            setting.name,
            code(setting.default),
            setting.description()
        )
    };
    let (path, heading) = (
        concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md"),
        "| Variable | Default | Meaning |\n|---|---|---|\n",
    );
    let page = std::fs::read_to_string(path).unwrap();
    let wanted = format!(
        "{}{heading}{}",
        page.split(heading).next().unwrap(),
        DEFINITIONS.iter().map(row).collect::<String>()
    );
    if std::env::var_os("UPDATE_DOCS").is_some() {
        return std::fs::write(path, wanted).unwrap();
    }
    assert!(page == wanted, "docs/settings.md is out of date; run this test with UPDATE_DOCS=1");
}
