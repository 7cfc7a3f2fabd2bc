//! Builds the repositories and operations over one backend.

use std::sync::Arc;

use bellhook_model::Settings;
use bellhook_ports::{Clock, Queue, Table};

use crate::apply_locks::ApplyLockRepo;
use crate::backlogs::{BacklogRepo, BacklogWaker, LogReader, OwedCounter};
use crate::credentials::{ApiKeyRepo, SessionRepo};
use crate::db::Db;
use crate::dead_letters::DeadLetterRepo;
use crate::deliveries::{DeliveryRepo, TestSender};
use crate::dry_run::{DryRunQueue, DryRunTable};
use crate::encryption::Reencryptor;
use crate::environment::{Environment, Hosting};
use crate::erasure::{Eraser, ErasureRepo};
use crate::event_types::EventTypeRepo;
use crate::events::{BackPressure, EventPublisher, EventRepo};
use crate::flows::FlowRepo;
use crate::idempotency::IdempotencyRepo;
use crate::instance::{InstanceRepo, Migration};
use crate::lists::ListRepo;
use crate::peers::PeerRepo;
use crate::queue::{FailureCauseRepo, FinishLockRepo, Queues};
use crate::rate_limits::RateLimitRepo;
use crate::redirects::RedirectRepo;
use crate::replays::ReplayRepo;
use crate::schedules::{ScheduleEditor, ScheduleRepo};
use crate::self_checks::SelfCheckRepo;
use crate::signing_secrets::SigningSecretRepo;
use crate::sources::SourceRepo;
use crate::statistics::StatisticsRepo;
use crate::streams::StreamSlotRepo;
use crate::subscriptions::{SubscriptionEditor, SubscriptionRepo};
use crate::users::UserRepo;
use crate::vault::Vault;

/// Start-up wiring. A job's constructor, or a router's state, clones the fields that it needs.
#[derive(Clone)]
pub struct Core {
    pub env: Environment,
    pub queues: Queues,
    table: Arc<dyn Table>,

    pub api_keys: ApiKeyRepo,
    pub apply_locks: ApplyLockRepo,
    pub backlogs: BacklogRepo,
    pub dead_letters: DeadLetterRepo,
    pub deliveries: DeliveryRepo,
    pub event_types: EventTypeRepo,
    pub events: EventRepo,
    pub failure_causes: FailureCauseRepo,
    pub finish_locks: FinishLockRepo,
    pub flows: FlowRepo,
    pub idempotency: IdempotencyRepo,
    pub instance: InstanceRepo,
    pub lists: ListRepo,
    pub peers: PeerRepo,
    pub rate_limits: RateLimitRepo,
    pub redirects: RedirectRepo,
    pub replays: ReplayRepo,
    pub schedules: ScheduleRepo,
    pub self_checks: SelfCheckRepo,
    pub sessions: SessionRepo,
    pub signing_secrets: SigningSecretRepo,
    pub sources: SourceRepo,
    pub statistics: StatisticsRepo,
    pub stream_slots: StreamSlotRepo,
    pub subscriptions: SubscriptionRepo,
    pub users: UserRepo,

    pub back_pressure: BackPressure,
    pub backlog_waker: BacklogWaker,
    pub eraser: Eraser,
    pub log_reader: LogReader,
    pub migration: Migration,
    pub owed_counter: OwedCounter,
    pub publisher: EventPublisher,
    pub reencryptor: Reencryptor,
    pub schedule_editor: ScheduleEditor,
    pub subscription_editor: SubscriptionEditor,
    pub test_sender: TestSender,
}

impl Core {
    pub fn new(
        table: Arc<dyn Table>,
        queue: Arc<dyn Queue>,
        clock: Arc<dyn Clock>,
        vault: Vault,
        settings: Settings,
        hosting: Hosting,
    ) -> Self {
        Self::over(table, queue, Environment::new(clock, vault, settings, hosting))
    }

    /// Returns repositories that read the same table, but keep their writes to themselves and queue
    /// nothing.
    pub fn dry_run(&self) -> Self {
        let table = DryRunTable::over(Arc::clone(&self.table));
        Self::over(Arc::new(table), Arc::new(DryRunQueue), self.env.clone())
    }

    fn over(table: Arc<dyn Table>, queue: Arc<dyn Queue>, env: Environment) -> Self {
        let hosting = env.hosting();
        let db = Db::new(Arc::clone(&table), hosting);
        let failure_causes = FailureCauseRepo::new(&db, &env);
        let users = UserRepo::new(&db, &env);
        let queues = Queues::new(queue, &failure_causes, &users, &env);

        let api_keys = ApiKeyRepo::new(&db, &users, hosting);
        let backlogs = BacklogRepo::new(&db, &users, &env);
        let dead_letters = DeadLetterRepo::new(&db, &users, &env);
        let events = EventRepo::new(&db, &users, &env);
        let deliveries = DeliveryRepo::new(&db, &env);
        let instance = InstanceRepo::new(&db, &env);
        let lists = ListRepo::new(&db, &env);
        let peers = PeerRepo::new(&db, &users);
        let schedules = ScheduleRepo::new(&db);
        let sources = SourceRepo::new(&db, &users, &lists, &env);
        let subscriptions = SubscriptionRepo::new(&db, &env);

        let backlog_waker =
            BacklogWaker { backlogs: backlogs.clone(), queues: queues.clone(), env: env.clone() };
        let log_reader =
            LogReader { events: events.clone(), lists: lists.clone(), env: env.clone() };
        let owed_counter = OwedCounter {
            backlogs: backlogs.clone(),
            deliveries: deliveries.clone(),
            log: log_reader.clone(),
            users: users.clone(),
            env: env.clone(),
        };
        let schedule_editor = ScheduleEditor::new(&schedules, &queues, &env);
        let subscription_editor = SubscriptionEditor {
            subscriptions: subscriptions.clone(),
            users: users.clone(),
            lists: lists.clone(),
            sources: sources.clone(),
            queues: queues.clone(),
            env: env.clone(),
        };
        let test_sender = TestSender {
            deliveries: deliveries.clone(),
            users: users.clone(),
            queues: queues.clone(),
            env: env.clone(),
        };
        let eraser = Eraser {
            db: db.clone(),
            erasures: ErasureRepo::new(&db, &env),
            users: users.clone(),
            api_keys: api_keys.clone(),
            sources: sources.clone(),
            events: events.clone(),
            queues: queues.clone(),
            env: env.clone(),
        };
        let reencryptor = Reencryptor {
            db: db.clone(),
            instance: instance.clone(),
            sources: sources.clone(),
            eraser: eraser.clone(),
            env: env.clone(),
        };
        let migration = Migration {
            instance: instance.clone(),
            dead_letters: dead_letters.clone(),
            users: users.clone(),
            subscriptions: subscriptions.clone(),
            deliveries: deliveries.clone(),
            queues: queues.clone(),
            peers: peers.clone(),
            schedules: schedules.clone(),
            schedule_editor: schedule_editor.clone(),
            env: env.clone(),
        };

        Self {
            apply_locks: ApplyLockRepo::new(&db, &env),
            back_pressure: BackPressure::new(&users, &queues, &env),
            event_types: EventTypeRepo::new(&db, &env),
            finish_locks: FinishLockRepo::new(&db, &env),
            flows: FlowRepo::new(&db, &env),
            idempotency: IdempotencyRepo::new(&db, &env),
            publisher: EventPublisher::new(&queues, &env),
            rate_limits: RateLimitRepo::new(&db),
            redirects: RedirectRepo::new(&db, &env),
            replays: ReplayRepo::new(&db, &env),
            self_checks: SelfCheckRepo::new(&db, &env),
            sessions: SessionRepo::new(&db, &env),
            signing_secrets: SigningSecretRepo::new(&db, &env),
            statistics: StatisticsRepo::new(&db, &env),
            stream_slots: StreamSlotRepo::new(&db, &env),
            api_keys,
            backlog_waker,
            backlogs,
            dead_letters,
            deliveries,
            env,
            eraser,
            events,
            log_reader,
            failure_causes,
            instance,
            lists,
            migration,
            owed_counter,
            peers,
            queues,
            reencryptor,
            schedule_editor,
            schedules,
            sources,
            subscription_editor,
            subscriptions,
            table,
            test_sender,
            users,
        }
    }
}
