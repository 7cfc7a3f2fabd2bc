//! Chooses the names that an event gets from its user's sources, and from its contract.

use std::collections::{BTreeMap, HashMap};

use bellhook_model::source::{FieldNames, Source};
use bellhook_model::{SourceId, UserId};
use bellhook_stellar::{ContractEvent, Naming};

use crate::contracts::PageContracts;
use crate::tracked::TrackedSource;

/// The `field_names` of every source, whatever its RPC, by its user and then by its contract.
#[derive(Default)]
pub struct AllFieldNames(HashMap<UserId, HashMap<String, Vec<NamesOnNetwork>>>);

struct NamesOnNetwork {
    passphrase: String,
    names: FieldNames,
}

impl AllFieldNames {
    pub fn of(sources: &[Source]) -> Self {
        let mut all = Self::default();
        for source in sources.iter().filter(|source| !source.field_names.is_empty()) {
            let Some(contract) = source.target.contract() else { continue };
            let of_user = all.0.entry(source.user_id.clone()).or_default();
            of_user.entry(contract.into()).or_default().push(NamesOnNetwork {
                passphrase: source.passphrase.clone(),
                names: source.field_names.clone(),
            });
        }
        all
    }

    /// Returns the names that the user of `source` has given to `contract`, on the same network.
    fn of_contract<'a>(
        &'a self,
        source: &'a Source,
        contract: Option<&str>,
    ) -> impl Iterator<Item = &'a FieldNames> + Clone + use<'a> {
        let of_user = self.0.get(&source.user_id);
        let given = contract.and_then(|contract| of_user?.get(contract)).into_iter().flatten();
        given.filter(|given| given.passphrase == source.passphrase).map(|given| &given.names)
    }
}

pub struct Namer<'a> {
    /// The sources that follow any children.
    factories: Vec<&'a TrackedSource>,
    field_names: &'a AllFieldNames,
}

impl<'a> Namer<'a> {
    pub fn new(
        sources: &'a BTreeMap<SourceId, TrackedSource>,
        field_names: &'a AllFieldNames,
    ) -> Self {
        let has_children = |tracked: &&TrackedSource| !tracked.children.all().is_empty();
        Self { factories: sources.values().filter(has_children).collect(), field_names }
    }

    /// An event is logged once, whichever of a user's sources finds it first. So it gets its
    /// contract's `field_names`, and its factory's address and names, from any source of that user.
    pub fn naming(
        &self,
        source: &'a Source,
        event: &ContractEvent,
        contracts: &'a PageContracts,
    ) -> Naming<'a> {
        let factory_source = self.factory_of(source, event.contract());
        let factory = factory_source.and_then(|factory| factory.target.contract());
        let candidates = self
            .field_names
            .of_contract(source, Some(event.contract()))
            .chain([&source.field_names])
            .chain(self.field_names.of_contract(source, factory));
        Naming {
            factory,
            source_name: source.name.as_deref(),
            contract: contracts.get(event.contract()),
            field_names: FieldNames::first_for_event(candidates, event.name(), event.action()),
        }
    }

    fn factory_of(&self, source: &'a Source, contract: &str) -> Option<&'a Source> {
        if source.target.contract().is_some_and(|own| own != contract) {
            return Some(source);
        }
        let follows = |tracked: &&TrackedSource| {
            tracked.source.user_id == source.user_id && tracked.children.contains(contract)
        };
        self.factories.iter().copied().find(follows).map(|tracked| &tracked.source)
    }
}
