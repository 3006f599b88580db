//! A fake's partitions and once.

use std::{
    collections::HashSet,
    pin::Pin,
    task::{Context, Poll},
    time::Duration,
};

use tonic::{Status, codegen::tokio_stream::Stream};

use super::{
    FakeSidecar,
    queues::FakeQueues,
    refusals::{self, Verdict, refuse_if},
    service::status,
    ticket::Ticket,
};
use crate::{
    client::request::from_proto,
    proto::{
        Failure, FinishRequest, FinishResponse, GetRecordRequest, GetRecordResponse, LockRequest,
        Mode, OnceRecord, WatchShareResponse,
    },
};

const WORKERS: &str = "workers";

pub struct FakeRecord {
    result: Vec<u8>,
    ends_at: Duration,
}

pub struct FakeShares {
    pub fake: FakeSidecar,
    pub handle: String,
    pub last: Option<WatchShareResponse>,
}

/// Makes a request with `partitions` one for the semaphore of that group's workers.
pub fn join(request: &mut LockRequest) -> Verdict {
    if request.partitions > 0 {
        refuse_if(request.partitions > 16_384, "partitions", "must be 1 to 16384")?;
        request.name += &format!("/partitions/{WORKERS}");
        (request.mode, request.limit) = (Mode::Semaphore.into(), request.partitions);
    }
    refusals::name("name", &request.name)
}

pub fn get_record(
    queues: &mut FakeQueues,
    request: GetRecordRequest,
) -> Result<GetRecordResponse, Failure> {
    refusals::name("name", &request.name)?;
    refusals::keep(request.keep)?;
    let found = queues.records.get(&request.name).filter(|record| queues.now < record.ends_at);
    found.map(FakeRecord::check).transpose()?;
    let record = found.map(|it| OnceRecord { result: it.result.clone(), ..OnceRecord::default() });
    Ok(GetRecordResponse { record })
}

pub fn finish(queues: &mut FakeQueues, request: FinishRequest) -> Result<FinishResponse, Failure> {
    let name = queues.hold(&request.handle)?.request.name.clone();
    let record =
        FakeRecord { result: request.result, ends_at: queues.now + from_proto(request.keep) };
    queues.records.entry(name).insert_entry(record).get().check().map(|()| FinishResponse {})
}

impl FakeRecord {
    fn check(&self) -> Verdict {
        let problem = "was over 4096 bytes and is not kept, though the work is done";
        refuse_if(self.result.len() > 4096, "result", problem)
    }
}

impl Stream for FakeShares {
    type Item = Result<WatchShareResponse, Status>;

    fn poll_next(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let this = self.get_mut();
        let mut queues = this.fake.queues();
        queues.wake_on_change(context.waker());
        match share(&mut queues, &this.handle) {
            Ok(share) if this.last.as_ref() == Some(&share) => Poll::Pending,
            Ok(share) => Poll::Ready(Some(Ok(this.last.insert(share).clone()))),
            Err(failure) => Poll::Ready(Some(Err(status(failure)))),
        }
    }
}

fn share(queues: &mut FakeQueues, handle: &str) -> Result<WatchShareResponse, Failure> {
    let LockRequest { name, partitions: count, .. } = queues.hold(handle)?.request.clone();
    deal(count, queues.tickets.iter_mut().filter(|ticket| ticket.holds(&name)).collect());
    let Ticket { share, token, .. } = queues.hold(handle)?;
    Ok(WatchShareResponse {
        partitions: share.clone(),
        name_prefix: name.strip_suffix(WORKERS).unwrap_or_default().into(),
        note: format!("1 of {count}, for worker {token}"),
    })
}

/// Moves no more than it has to. The oldest workers get the odd partitions.
fn deal(count: u32, mut workers: Vec<&mut Ticket>) {
    let (each, odd) = (count as usize / workers.len(), count as usize % workers.len());
    let quota = |rank: usize| each + usize::from(rank < odd);
    workers.iter_mut().enumerate().for_each(|(rank, worker)| worker.share.truncate(quota(rank)));
    let kept: HashSet<u32> = workers.iter().flat_map(|worker| &worker.share).copied().collect();
    let mut free = (0..count).filter(|number| !kept.contains(number));
    for (rank, Ticket { share, .. }) in workers.into_iter().enumerate() {
        share.extend(free.by_ref().take(quota(rank) - share.len()));
        share.sort_unstable();
    }
}
