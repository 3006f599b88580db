use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use tonic::{Request, Response, Status};

use super::{Replies, Served, Services};
use crate::{
    api::{
        parse,
        status::{Refusal, clip},
    },
    engine::{
        TokenQuery,
        format::{MAX_NAME_BYTES, Mode},
    },
    inspect::{Batch, Change, Deadlock, Extent, Queue, Subject, Summary, Ticket, Wait},
    proto::{self, inspect_service_server::InspectService},
    queueing::State,
    store::{Finding, Severity},
    time::UnixMillis,
};

const DEFAULT_PAGE_SIZE: usize = 500;
const MAX_PAGE_SIZE: usize = 1000;

#[tonic::async_trait]
impl InspectService for Services {
    type WatchQueueStream = Replies<proto::WatchQueueResponse>;
    type WatchTicketsStream = Replies<proto::WatchTicketsResponse>;

    async fn list_locks(
        &self,
        request: Request<proto::ListLocksRequest>,
    ) -> Served<proto::ListLocksResponse> {
        let proto::ListLocksRequest { prefix, page_size, page_token } = request.into_inner();
        check_prefix(&prefix)?;
        let page_size = match page_size as usize {
            0 => DEFAULT_PAGE_SIZE,
            size => size.min(MAX_PAGE_SIZE),
        };
        let (locks, next) = self.inspector.summaries(&prefix, page_size, &page_token).await?;
        let locks = locks.into_iter().map(Into::into).collect();
        let next_page_token = next.unwrap_or_default();
        Ok(Response::new(proto::ListLocksResponse { locks, next_page_token }))
    }

    async fn get_queue(
        &self,
        request: Request<proto::GetQueueRequest>,
    ) -> Served<proto::GetQueueResponse> {
        let proto::GetQueueRequest { name, after_token } = request.into_inner();
        let queue = self.inspector.queue(&parse::name(&name)?, Extent::Whole).await?;
        Ok(Response::new(proto::GetQueueResponse { queue: Some(page(&queue, after_token)) }))
    }

    async fn watch_queue(
        &self,
        request: Request<proto::WatchQueueRequest>,
    ) -> Served<Self::WatchQueueStream> {
        let name = parse::name(&request.get_ref().name)?;
        let queues = self.inspector.follow(name, Extent::Whole, |queue| page(queue, 0))?;
        Ok(Response::new(
            self.until_closing(queues.map(|queue| proto::WatchQueueResponse { queue })),
        ))
    }

    async fn watch_tickets(
        &self,
        request: Request<proto::WatchTicketsRequest>,
    ) -> Served<Self::WatchTicketsStream> {
        let prefix = &request.get_ref().prefix;
        check_prefix(prefix)?;
        Ok(Response::new(self.until_closing(self.inspector.changes(prefix)?.map(Into::into))))
    }

    async fn find_deadlocks(
        &self,
        _: Request<proto::FindDeadlocksRequest>,
    ) -> Served<proto::FindDeadlocksResponse> {
        let search = self.inspector.find_deadlocks().await?;
        let deadlocks = search.deadlocks.into_iter().map(Into::into).collect();
        let unfair_locks = search.unfair_locks as u32;
        Ok(Response::new(proto::FindDeadlocksResponse { deadlocks, unfair_locks }))
    }

    async fn check_token(
        &self,
        request: Request<proto::CheckTokenRequest>,
    ) -> Served<proto::CheckTokenResponse> {
        let proto::CheckTokenRequest { name, fencing_token } = request.into_inner();
        let held = self.inspector.holds(&self.subject(&name, fencing_token, false).await?).await?;
        Ok(Response::new(proto::CheckTokenResponse { held }))
    }

    async fn release(
        &self,
        request: Request<proto::ReleaseRequest>,
    ) -> Served<proto::ReleaseResponse> {
        if !self.allow_release {
            return Err(Refusal::ReleaseDisabled.into());
        }
        let proto::ReleaseRequest { name, fencing_token } = request.into_inner();
        let released =
            self.inspector.release(self.subject(&name, fencing_token, true).await?).await?;
        Ok(Response::new(proto::ReleaseResponse { released: released.as_ref().map(Into::into) }))
    }

    async fn recall(
        &self,
        request: Request<proto::RecallRequest>,
    ) -> Served<proto::RecallResponse> {
        if !self.allow_release {
            return Err(Refusal::ReleaseDisabled.into());
        }
        let proto::RecallRequest { name, fencing_token } = request.into_inner();
        let recalled =
            self.inspector.recall(self.subject(&name, fencing_token, true).await?).await?;
        Ok(Response::new(proto::RecallResponse { recalled: recalled.as_ref().map(Into::into) }))
    }

    async fn diagnose(
        &self,
        _: Request<proto::DiagnoseRequest>,
    ) -> Served<proto::DiagnoseResponse> {
        let findings = (self.diagnose)().await.into_iter().map(Into::into).collect();
        Ok(Response::new(proto::DiagnoseResponse { findings }))
    }
}

impl Services {
    async fn subject(&self, name: &str, token: i64, seals: bool) -> Result<Subject, Status> {
        let (name, token) = (parse::name(name)?, parse::token(token)?);
        let query = TokenQuery { name: name.clone(), token, seals };
        Ok(Subject { name, token, is_current: self.locks.is_current(query).await? })
    }
}

fn check_prefix(prefix: &str) -> Result<(), Refusal> {
    if prefix.len() > MAX_NAME_BYTES {
        let problem = format!("is longer than a name can be, {MAX_NAME_BYTES} bytes");
        return Err(Refusal::field("prefix", problem));
    }
    Ok(())
}

fn page(queue: &Queue, after_token: i64) -> proto::Queue {
    proto::Queue {
        name: queue.name.clone(),
        tickets: queue.after(after_token).iter().take(MAX_PAGE_SIZE).map(Into::into).collect(),
        length: queue.tickets.len() as u32,
        limits_disagree: queue.limits_disagree(),
    }
}

impl From<Summary> for proto::LockSummary {
    fn from(Summary { name, holder, first_waiter, holders, waiters }: Summary) -> Self {
        let [holder, first_waiter] = [holder, first_waiter].map(|it| it.as_ref().map(Into::into));
        Self { name, holder, first_waiter, holders: holders as u32, waiters: waiters as u32 }
    }
}

impl From<&Ticket> for proto::Ticket {
    fn from(ticket: &Ticket) -> Self {
        let (mode, limit) = match ticket.mode() {
            Mode::Exclusive => (proto::Mode::Exclusive, 0),
            Mode::Shared => (proto::Mode::Shared, 0),
            Mode::Semaphore { limit } => (proto::Mode::Semaphore, limit),
        };
        let foreign = Self {
            fencing_token: ticket.token(),
            create_revision: ticket.record.created,
            state: proto::TicketState::from(ticket.state).into(),
            waits_for: ticket.waits_for.clone(),
            // Clipped, so that a full page fits the 4 MiB that gRPC clients accept.
            note: clip(&String::from_utf8_lossy(&ticket.value()), parse::MAX_NOTE_BYTES).to_owned(),
            key: String::from_utf8_lossy(&ticket.record.key).into_owned(),
            lease: format!("{:x}", ticket.record.lease),
            mode: mode.into(),
            limit,
            ..Self::default()
        };
        let Some(label) = &ticket.label else { return foreign };
        Self {
            sidecar: label.sidecar.to_string(),
            request_time: Some(timestamp(label.asked_at)),
            owner: label.owner.clone(),
            grant_time: label.granted_at.map(timestamp),
            linger_end_time: label.until.filter(|_| label.ended).map(timestamp),
            recallable: label.recallable,
            recalled: label.recalled,
            stop_time: label.stop_by.map(timestamp),
            stopped: label.stopped,
            ttl: unless_zero(label.terms.ttl),
            max_hold: label.terms.max_hold.and_then(unless_zero),
            min_hold: unless_zero(label.terms.min_hold),
            lock_delay: unless_zero(label.terms.lock_delay),
            guard: label.terms.guard,
            unfair: label.terms.unfair,
            reentrant: label.reentrant,
            other_names: label.other_names.into(),
            candidate: label.candidate,
            ..foreign
        }
    }
}

impl From<Batch> for proto::WatchTicketsResponse {
    fn from(Batch { restart, changes, current }: Batch) -> Self {
        let changes = changes.into_iter().map(Into::into).collect();
        Self { restart, changes, current, send_time: Some(SystemTime::now().into()) }
    }
}

impl From<Change> for proto::TicketChange {
    fn from(Change { name, key, ticket, at }: Change) -> Self {
        let ticket = ticket.as_ref().map(proto::Ticket::from).map(|mut ticket| {
            if !matches!(State::from(&ticket), State::Lingering | State::Stopping) {
                ticket.set_state(proto::TicketState::Unspecified);
            }
            ticket
        });
        Self {
            name,
            key: String::from_utf8_lossy(&key).into(),
            ticket,
            change_time: Some(at.into()),
        }
    }
}

impl From<Deadlock> for proto::Deadlock {
    fn from(Deadlock(waits): Deadlock) -> Self {
        let wait = |Wait { name, waiter, blocker }| proto::Wait {
            name,
            waiter: Some((&waiter).into()),
            blocker: Some((&blocker).into()),
        };
        Self { waits: waits.into_iter().map(wait).collect() }
    }
}

impl From<Finding> for proto::Finding {
    fn from(Finding { subject, severity, detail, fix }: Finding) -> Self {
        let severity = match severity {
            Severity::Ok => proto::Severity::Ok,
            Severity::Warning => proto::Severity::Warning,
            Severity::Error => proto::Severity::Error,
        };
        Self { subject, severity: severity.into(), detail, fix }
    }
}

fn timestamp(unix_millis: u64) -> prost_types::Timestamp {
    SystemTime::from(UnixMillis(unix_millis)).into()
}

fn unless_zero(duration: Duration) -> Option<prost_types::Duration> {
    Some(duration).filter(|duration| !duration.is_zero())?.try_into().ok()
}
