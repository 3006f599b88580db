//! Checks each command as the same call on its own is checked.

use std::sync::Arc;

use tokio_util::task::task_tracker::TaskTrackerToken;

use super::{account::Account, splitter::Framed};
use crate::{
    api::{
        call::{Pipeline, fields, framing},
        connection_limit::SpareSlot,
        method::Method,
        parse,
        status::Refusal,
    },
    engine::LockRequest,
    proto::{self, command::Action, release},
    session::{Command, Id, NO_ID, Session, Target},
};

const ID_FIELD: u32 = 1;
const RELEASE_FIELD: u32 = 7;

pub struct Reader {
    method: &'static Method,
    is_gzip: bool,
    /// Until the first command has shown that the session is a holder's.
    spare: Option<SpareSlot>,
    on_spare: Option<TaskTrackerToken>,
    pipeline: Arc<Pipeline>,
}

impl Reader {
    pub fn new(
        method: &'static Method,
        is_gzip: bool,
        spare: Option<SpareSlot>,
        pipeline: Arc<Pipeline>,
    ) -> Self {
        Self { method, is_gzip, spare, on_spare: None, pipeline }
    }

    /// Returns the command's `seq`, if it could be decoded. An error ends the session.
    pub fn apply(
        &mut self,
        message: Framed<'_>,
        session: &mut Session<Account>,
    ) -> Result<Option<u64>, Refusal> {
        let unpacked = match message.is_too_large {
            true => Err(Refusal::TooLarge),
            false => framing::unpack(message.flag, message.bytes, self.is_gzip),
        };
        let (refusal, bytes) = match unpacked {
            Ok(bytes) => match fields::decode::<proto::Command>(self.method, &bytes) {
                Ok(command @ proto::Command { seq, .. }) => {
                    return self.start(command, session).map(|()| Some(seq));
                }
                Err(refusal) => (refusal, bytes),
            },
            Err(refusal) => (refusal, message.bytes.into()),
        };
        let id = fields::skim(&bytes).find_map(|(number, id)| id.filter(|_| number == ID_FIELD));
        let is_release = fields::skim(&bytes).any(|(number, _)| number == RELEASE_FIELD);
        let failure = Account::new(self.method, "", &self.pipeline).refuse(refusal);
        session.refuse(id.unwrap_or(NO_ID), is_release, failure);
        Ok(None)
    }

    fn start(
        &mut self,
        command: proto::Command,
        session: &mut Session<Account>,
    ) -> Result<(), Refusal> {
        let proto::Command { id, action, owner, traceparent, .. } = command;
        match action {
            Some(Action::Ping(_)) => session.ping(),
            Some(Action::Abandon(_)) => session.abandon(id),
            action => return self.call(id, action, owner, &traceparent, session),
        }
        Ok(())
    }

    fn call(
        &mut self,
        id: Id,
        action: Option<Action>,
        owner: String,
        traceparent: &str,
        session: &mut Session<Account>,
    ) -> Result<(), Refusal> {
        if let Some(spare) = self.spare.take() {
            let is_new = matches!(action, Some(Action::Lock(_) | Action::Campaign(_)) | None);
            self.on_spare = Some(spare.admit(!is_new, true)?);
        }
        let is_release = matches!(action, Some(Action::Release(_)));
        let method = action.as_ref().map_or(self.method, Account::method_of);
        let account = Account::new(method, traceparent, &self.pipeline);
        match parse_action(action, owner) {
            Ok(command) => {
                if let Command::Lock(request) = &command {
                    account.describe(request);
                }
                session.command(id, command, account);
            }
            Err(refusal) => session.refuse(id, is_release, account.refuse(refusal)),
        }
        Ok(())
    }
}

fn parse_action(action: Option<Action>, owner: String) -> Result<Command, Refusal> {
    let with_owner = |request| Ok(Box::new(LockRequest { owner: parse::owner(owner)?, ..request }));
    Ok(match action {
        Some(Action::Lock(lock)) => Command::Lock(with_owner(parse::hold(lock)?)?),
        Some(Action::Campaign(it)) => Command::Lock(with_owner(parse::candidate(it)?)?),
        Some(Action::Resume(handle)) => Command::Resume(parse::handle(&handle)?),
        Some(Action::Extend(it)) => {
            Command::Extend(parse::handle(&it.handle)?, parse::extension(&it)?)
        }
        Some(Action::Release(proto::Release { unused, target })) => {
            Command::Release { target: target.map(parse_target).transpose()?, is_unused: unused }
        }
        _ => return Err(Refusal::field("action", "is missing")),
    })
}

fn parse_target(target: release::Target) -> Result<Target, Refusal> {
    Ok(match target {
        release::Target::Handle(handle) => Target::Handle(parse::handle(&handle)?),
        release::Target::Lock(lock) => Target::Request(parse::hold(lock)?.into()),
        release::Target::Campaign(it) => Target::Request(parse::candidate(it)?.into()),
    })
}
