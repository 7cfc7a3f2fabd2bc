//! Chooses the names that an event gets from its user's sources, and from its contract.

use std::collections::{BTreeMap, HashMap};

use bellhook_model::source::Source;
use bellhook_model::{SourceId, UserId};
use bellhook_stellar::{ContractEvent, Naming};

use crate::contracts::PageContracts;
use crate::tracked::TrackedSource;

pub struct Namer<'a> {
    /// The sources that follow any children.
    factories: Vec<&'a TrackedSource>,
    /// The sources that have `field_names`, by their user and their contract.
    with_field_names: HashMap<(&'a UserId, &'a str), Vec<&'a Source>>,
}

impl<'a> Namer<'a> {
    pub fn new(sources: &'a BTreeMap<SourceId, TrackedSource>) -> Self {
        let has_children = |tracked: &&TrackedSource| !tracked.children.all().is_empty();
        let factories = sources.values().filter(has_children).collect();

        let mut with_field_names = HashMap::<_, Vec<_>>::new();
        for TrackedSource { source, .. } in sources.values() {
            if let Some(contract) = source.target.contract()
                && !source.field_names.is_empty()
            {
                with_field_names.entry((&source.user_id, contract)).or_default().push(source);
            }
        }
        Self { factories, with_field_names }
    }

    /// An event is logged once, whichever of a user's sources finds it first. So it gets its
    /// contract's `field_names`, and its factory's address and names, from any source of that user.
    pub fn naming(
        &self,
        source: &'a Source,
        event: &ContractEvent,
        contracts: &'a PageContracts,
    ) -> Naming<'a> {
        let factory = self.factory_of(source, event.contract());
        let of_contract = self.with_field_names.get(&(&source.user_id, event.contract()));
        let of_contract = of_contract.into_iter().flatten().copied();
        let field_names = of_contract
            .chain([source])
            .chain(factory)
            .find_map(|source| source.field_names.of_event(event.name(), event.action()));
        Naming {
            factory: factory.and_then(|factory| factory.target.contract()),
            source_name: source.name.as_deref(),
            contract: contracts.get(event.contract()),
            field_names,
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
