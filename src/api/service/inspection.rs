use std::time::{Duration, SystemTime};

use futures_util::StreamExt;
use tonic::{Request, Response};

use super::{Replies, Served, Services};
use crate::{
    api::{
        parse,
        status::{Refusal, clip},
    },
    engine::format::{MAX_NAME_BYTES, Mode},
    inspect::{Queue, State, Ticket},
    proto::{self, inspect_service_server::InspectService},
    store::{Finding, Severity},
};

const DEFAULT_PAGE_SIZE: usize = 500;
const MAX_PAGE_SIZE: usize = 1000;
/// The end of the year 9999, after which protobuf has no timestamps.
const LAST_MILLISECOND: u64 = 253_402_300_799_999;

#[tonic::async_trait]
impl InspectService for Services {
    type WatchQueueStream = Replies<proto::WatchQueueResponse>;

    async fn list_locks(
        &self,
        request: Request<proto::ListLocksRequest>,
    ) -> Served<proto::ListLocksResponse> {
        let proto::ListLocksRequest { prefix, page_size, page_token } = request.into_inner();
        if prefix.len() > MAX_NAME_BYTES {
            let problem = format!("is longer than a name can be, {MAX_NAME_BYTES} bytes");
            return Err(Refusal::field("prefix", problem).into());
        }
        let page_size = match page_size as usize {
            0 => DEFAULT_PAGE_SIZE,
            size => size.min(MAX_PAGE_SIZE),
        };
        let (locks, next) = self.inspector.list(&prefix, page_size, &page_token, summary).await?;
        let next_page_token = next.unwrap_or_default();
        Ok(Response::new(proto::ListLocksResponse { locks, next_page_token }))
    }

    async fn get_queue(
        &self,
        request: Request<proto::GetQueueRequest>,
    ) -> Served<proto::GetQueueResponse> {
        let proto::GetQueueRequest { name, after_token } = request.into_inner();
        let queue = self.inspector.queue(&parse::name(&name)?).await?;
        Ok(Response::new(proto::GetQueueResponse { queue: Some(page(&queue, after_token)) }))
    }

    async fn watch_queue(
        &self,
        request: Request<proto::WatchQueueRequest>,
    ) -> Served<Self::WatchQueueStream> {
        let name = parse::name(&request.get_ref().name)?;
        let queues = self.inspector.follow(name, |queue| page(queue, 0))?;
        Ok(Response::new(
            self.until_closing(queues.map(|queue| proto::WatchQueueResponse { queue })),
        ))
    }

    async fn check_token(
        &self,
        request: Request<proto::CheckTokenRequest>,
    ) -> Served<proto::CheckTokenResponse> {
        let proto::CheckTokenRequest { name, fencing_token } = request.into_inner();
        let held = self.inspector.holds(&parse::name(&name)?, parse::token(fencing_token)?).await?;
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
        let (name, token) = (parse::name(&name)?, parse::token(fencing_token)?);
        let released = self.inspector.release(name, token).await?;
        Ok(Response::new(proto::ReleaseResponse { released: released.as_ref().map(Into::into) }))
    }

    async fn diagnose(
        &self,
        _: Request<proto::DiagnoseRequest>,
    ) -> Served<proto::DiagnoseResponse> {
        let findings = (self.diagnose)().await.into_iter().map(Into::into).collect();
        Ok(Response::new(proto::DiagnoseResponse { findings }))
    }
}

fn summary(queue: &Queue) -> proto::LockSummary {
    let waiters = queue.tickets.iter().filter(|ticket| ticket.state == State::Waiting).count();
    proto::LockSummary {
        name: queue.name.clone(),
        holder: queue.tickets.first().map(Into::into),
        holders: (queue.tickets.len() - waiters) as u32,
        waiters: waiters as u32,
    }
}

fn page(queue: &Queue, after_token: i64) -> proto::Queue {
    let later = queue.tickets.iter().filter(|ticket| ticket.token() > after_token);
    proto::Queue {
        name: queue.name.clone(),
        tickets: later.take(MAX_PAGE_SIZE).map(Into::into).collect(),
        length: queue.tickets.len() as u32,
        limits_disagree: queue.limits_disagree(),
    }
}

impl From<&Ticket> for proto::Ticket {
    fn from(ticket: &Ticket) -> Self {
        let state = match ticket.state {
            State::Holding => proto::TicketState::Holding,
            State::Waiting => proto::TicketState::Waiting,
            State::Lingering => proto::TicketState::Lingering,
        };
        let (mode, limit) = match ticket.mode() {
            Mode::Exclusive => (proto::Mode::Exclusive, 0),
            Mode::Shared => (proto::Mode::Shared, 0),
            Mode::Semaphore { limit } => (proto::Mode::Semaphore, limit),
        };
        let foreign = Self {
            fencing_token: ticket.token(),
            state: state.into(),
            // Clipped, so that a full page fits the 4 MiB that gRPC clients accept.
            note: clip(&String::from_utf8_lossy(&ticket.value()), parse::MAX_NOTE_BYTES).to_owned(),
            key: String::from_utf8_lossy(&ticket.record.key).into_owned(),
            lease: format!("{:x}", ticket.record.lease),
            mode: mode.into(),
            limit,
            ..Self::default()
        };
        let Some(label) = &ticket.label else { return foreign };
        let asked_at = Duration::from_millis(label.asked_at.min(LAST_MILLISECOND));
        Self {
            sidecar: label.sidecar.to_string(),
            request_time: Some((SystemTime::UNIX_EPOCH + asked_at).into()),
            ttl: unless_zero(label.terms.ttl),
            max_hold: label.terms.max_hold.and_then(unless_zero),
            min_hold: unless_zero(label.terms.min_hold),
            lock_delay: unless_zero(label.terms.lock_delay),
            guard: label.terms.guard,
            reentrant: label.reentrant,
            other_names: label.other_names.into(),
            candidate: label.candidate,
            ..foreign
        }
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

fn unless_zero(duration: Duration) -> Option<prost_types::Duration> {
    Some(duration).filter(|duration| !duration.is_zero())?.try_into().ok()
}
