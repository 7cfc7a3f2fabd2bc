//! Finds the values in a filter that no contract event or notice can have.
//!
//! A filter that they leave nothing to match is refused. Any other gets a warning for each.

use bellhook_model::Invalid;
use bellhook_model::event::{NOTICE_PREFIX, STELLAR_PREFIX};
use bellhook_model::filter::{Filter, type_matches};
use bellhook_model::notice::NOTICE_TYPES;
use bellhook_model::text::{is_misspelling_of, suggest};
use bellhook_stellar::{ContractName, Network, is_address, length_problem};

pub const RECIPIENT_PATH: &str = "data.token.to";

/// The fields of a token event that always hold an address.
pub const ADDRESS_PATHS: [&str; 4] =
    ["data.token.from", RECIPIENT_PATH, "data.token.spender", "data.token.account"];

/// Bellhook sends these when asked to, so a subscription may exist only to receive them.
const TEST_TYPES: [&str; 2] = ["bellhook.test", "bellhook.self_check"];

/// Returns the warnings about `filter`, or refuses it if it can never match.
pub fn check(filter: &Filter) -> Result<Vec<String>, Invalid> {
    let mut problems = check_notice_types(&filter.event_types)?;
    problems.extend(check_conditions(filter)?);
    let mut warnings: Vec<_> = problems.iter().map(ToString::to_string).collect();
    warnings.dedup();
    Ok(warnings)
}

fn check_notice_types(entries: &[String]) -> Result<Vec<Invalid>, Invalid> {
    let mut problems = Vec::new();
    for entry in entries.iter().filter(|entry| entry.starts_with(NOTICE_PREFIX)) {
        if !NOTICE_TYPES.iter().chain(&TEST_TYPES).any(|known| type_matches(entry, known)) {
            let problem =
                format!("there is no notice `{entry}`; {}", suggest(entry, &NOTICE_TYPES));
            problems.push(Invalid::new("event_types", problem));
        }
    }
    if !problems.is_empty() && problems.len() == entries.len() {
        return Err(problems.remove(0));
    }
    Ok(problems)
}

fn check_conditions(filter: &Filter) -> Result<Vec<Invalid>, Invalid> {
    let Some(conditions) = &filter.conditions else { return Ok(Vec::new()) };
    let is_stellar_type = |entry: &String| entry.starts_with(STELLAR_PREFIX);
    let has_stellar_type = filter.event_types.iter().any(is_stellar_type);
    let names_contract = filter.entity_ids.iter().any(|id| is_address(id));
    if !(has_stellar_type || names_contract || filter.is_only_stellar()) {
        return Ok(Vec::new());
    }

    let mut problems = Vec::new();
    for (path, text) in conditions.texts() {
        if let Some(problem) = value_problem(path, text) {
            problems.push(Invalid::new(path, problem).within("where"));
        }
    }
    // An application's event may have any value, and only its type rules such an event out.
    let has_only_stellar_types = has_stellar_type && filter.event_types.iter().all(is_stellar_type);
    let never_has = |path: &str, text: &str| value_problem(path, text).is_some();
    if has_only_stellar_types && conditions.is_impossible(never_has) {
        return Err(problems.remove(0));
    }
    problems.extend(filter.unlikely_muxed_addresses());
    Ok(problems)
}

/// Says why no contract event has `text` at `path`, if that is so.
fn value_problem(path: &str, text: &str) -> Option<String> {
    match path {
        "data.token.asset" => asset_problem(text),
        "data.network" => network_problem(text),
        _ if ADDRESS_PATHS.contains(&path) => length_problem(text).map(String::from),
        _ => None,
    }
}

fn asset_problem(text: &str) -> Option<String> {
    match ContractName::parse(text) {
        Ok(ContractName::Asset(asset)) if asset == text => None,
        Ok(ContractName::Asset(asset)) => Some(format!("events spell this asset `{asset}`")),
        Ok(ContractName::Address(_)) => {
            Some("is `native` or CODE:ISSUER; a contract's address goes in entity_ids".into())
        }
        Err(problem) if text.contains(':') => Some(problem.into()),
        // `{"ne": null}` is a way to ask for any asset.
        Err(_) if text == "null" => None,
        Err(_) => Some("an asset needs its issuer, as in USDC:GA5Z...KZVN; XLM is `native`".into()),
    }
}

/// A private network is known by its passphrase, so only a near miss of a name is a problem.
fn network_problem(text: &str) -> Option<String> {
    let is_meant = |network: &Network| {
        let is_alias = *network == Network::Mainnet
            && ["pubnet", "public"].iter().any(|alias| text.eq_ignore_ascii_case(alias));
        is_alias || text == network.passphrase() || is_misspelling_of(text, network.name())
    };
    let networks = [Network::Mainnet, Network::Testnet, Network::Futurenet];
    let name = networks.into_iter().find(is_meant)?.name();
    (name != text).then(|| format!("events call this network `{name}`"))
}
