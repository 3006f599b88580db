//! What each command of a script does.

use std::time::Duration;

use anyhow::{Context, Error, Result, bail, ensure};
use clap::ValueEnum;
use sidelock::internals::{
    engine::{
        Call, Extension, Input, LockRequest, Sizes, TokenQuery,
        format::{Mode, Terms},
    },
    store::{Request, memory::Model},
};

use crate::{
    callers::Caller,
    line::Line,
    network::{Fate, Kind, Leg},
    world::World,
};

const DEFAULT_TTL: Duration = Duration::from_secs(10);

impl World {
    pub fn run(&mut self, text: &str) -> Result<()> {
        let mut line = Line::new(text);
        let command = line.word("a command")?;
        match command {
            "expect" => return self.expect(&mut line),
            "wait" => self.wait(humantime::parse_duration(&line.rest())?)?,
            "stop-clock" => self.moment = Duration::ZERO,
            "show-renewals" => self.transcript.shows_renewals = true,

            "lock" | "hold" => self.add_callers(command == "hold", &mut line)?,
            "retry" => self.ask(line.word("a caller")?)?,
            "cancel" => self.cancel(line.word("a caller")?)?,
            "query" => self.query(&mut line)?,
            "unlock" | "keep-alive" | "resume" | "extend" | "proclaim" => {
                self.present(command, &mut line)?
            }

            "start" => self.start(&mut line)?,
            "kill" => self.kill(line.word("a sidecar")?)?,
            "stop" => self.sidecar(line.word("a sidecar")?)?.give(Input::Stop),
            "set-clock" => {
                let sidecar = self.sidecar(line.word("a sidecar")?)?;
                sidecar.clock_lead = line.duration("lead")?.context("say lead=")?;
            }
            "freeze" => self.sidecar(line.word("a sidecar")?)?.is_frozen = true,
            "thaw" => self.sidecar(line.word("a sidecar")?)?.is_frozen = false,

            "delay" => self.delay(&mut line)?,
            "deliver" => self.end_delay(Fate::Delivered, &mut line)?,
            "time-out" => self.end_delay(Fate::TimedOut, &mut line)?,
            "refuse" => self.end_delay(Fate::Refused, &mut line)?,
            "drop" => self.end_delay(Fate::Dropped, &mut line)?,
            "land" => self.land(line.word("a sidecar")?)?,
            "rewatch" => self.sidecar(line.word("a sidecar")?)?.network.restart_watches(),

            _ => self.change_etcd(command, &mut line)?,
        }
        line.finish()?;
        self.publish();
        self.settle()
    }

    fn add_callers(&mut self, is_streaming: bool, line: &mut Line) -> Result<()> {
        let (callers, sidecar) = (line.list("a caller")?, line.word("a sidecar")?);
        let names = line.list("a name")?.into_iter().map(str::parse).collect::<Result<_, _>>()?;
        let mode = match line.setting("limit")? {
            Some(limit) => Mode::Semaphore { limit },
            None if line.flag("shared") => Mode::Shared,
            None => Mode::Exclusive,
        };
        let request = LockRequest {
            names,
            terms: Terms {
                mode,
                max_hold: line.duration("max_hold")?,
                min_hold: line.duration("min_hold")?.unwrap_or_default(),
                lock_delay: line.duration("lock_delay")?.unwrap_or_default(),
                unfair: line.flag("unfair"),
                ..Terms::plain(line.duration("ttl")?.unwrap_or(DEFAULT_TTL))
            },
            wait: line.duration("wait")?,
            request_id: line.setting("request_id")?,
            owner: String::new(),
            reentry_key: line.setting("reentry_key")?,
            release_on_disconnect: line.flag("release_on_disconnect"),
            note: String::new(),
            value: line.setting::<String>("value")?.map(Into::into),
        };
        for name in callers {
            let caller = Caller {
                sidecar: sidecar.into(),
                request: LockRequest { note: name.into(), ..request.clone() },
                is_streaming,
                grant: None,
                has_let_go: false,
                told: None,
            };
            ensure!(self.callers.by_name.insert(name.into(), caller).is_none(), "{name} is taken");
            self.ask(name)?;
        }
        Ok(())
    }

    fn present(&mut self, command: &str, line: &mut Line) -> Result<()> {
        let name = line.word("a caller")?;
        let handle = self.callers.get(name)?.handle()?;
        let call = match command {
            "unlock" => Call::Unlock(handle),
            "keep-alive" => Call::KeepAlive(handle),
            "resume" => Call::Resume(handle),
            "extend" => {
                let (ttl, min_hold) = (line.duration("ttl")?, line.duration("min_hold")?);
                Call::Extend(handle, Extension { ttl, min_hold })
            }
            _ => Call::Proclaim(handle, line.word("a value")?.to_owned().into()),
        };
        self.call(name, line.setting("on")?, call)
    }

    fn query(&mut self, line: &mut Line) -> Result<()> {
        let caller = line.word("a caller")?;
        let (name, token) =
            (self.callers.get(caller)?.request.names[0].clone(), self.token(caller)?);
        let query = TokenQuery { name, token, seals: line.flag("seals") };
        self.call(caller, line.setting("on")?, Call::Query(query))
    }

    fn start(&mut self, line: &mut Line) -> Result<()> {
        let (names, now) = (line.list("a sidecar")?, self.clock());
        let mut sizes = Sizes::new(true);
        sizes.page = line.setting("page")?.unwrap_or(sizes.page);
        sizes.watched = line.setting("watched")?.unwrap_or(sizes.watched);
        sizes.busy = line.setting("busy")?.unwrap_or(sizes.busy);
        let clock_lead = line.duration("clock-lead")?.unwrap_or_default();
        let (has_offset, id) = (line.flag("offset"), line.setting::<String>("id")?);
        for name in names {
            let sidecar = self.sidecars.entry(name.into()).or_default();
            ensure!(!sidecar.is_up(), "{name} is running");
            (sidecar.clock_lead, sidecar.has_offset) = (clock_lead, has_offset);
            sidecar.start(name, id.as_deref().unwrap_or(name), sizes, now);
        }
        Ok(())
    }

    fn delay(&mut self, line: &mut Line) -> Result<()> {
        let (sidecar, kind) = selection(line)?;
        let leg = if line.flag("replies") { Leg::Back } else { Leg::There };
        self.sidecar(sidecar)?.network.delay(kind, leg);
        Ok(())
    }

    fn end_delay(&mut self, fate: Fate, line: &mut Line) -> Result<()> {
        let (sidecar, kind) = selection(line)?;
        if !line.flag("so-far") {
            self.sidecar(sidecar)?.network.stop_delaying(kind);
        }
        self.release(sidecar, kind, fate)
    }

    fn change_etcd(&mut self, command: &str, line: &mut Line) -> Result<()> {
        let (etcd, now) = (&mut self.etcd, self.now);
        match command {
            "foreign" => etcd.put_foreign(now, line.word("an owner")?, line.word("a name")?)?,
            "delete" => etcd.delete(now, line.word("an owner")?)?,
            "revoke" => etcd.revoke(now, line.word("an owner")?)?,
            "recall" => etcd.recall(now, line.word("an owner")?)?,
            "freeze-leader" => {
                etcd.frozen_leader = etcd.model.leases().collect();
                etcd.model.elect(now);
            }
            "thaw-leader" => {
                for lease in etcd.thaw_leader(now)? {
                    let revoke = self.transcript.request(&Request::RevokeLease { id: lease });
                    self.transcript.say(format!("the thawed leader does this: {revoke}"));
                }
            }
            "max-operations" => etcd.model.set_max_operations(line.word("a limit")?.parse()?),
            "elect" => {
                let misled = line.setting::<String>("unknown-to")?;
                etcd.old_leaders.extend(misled.map(|sidecar| (sidecar, etcd.model.clone())));
                etcd.model.elect(now);
            }
            "lag" => _ = etcd.laggards.insert(line.word("a sidecar")?.into(), etcd.model.clone()),
            "fill-quota" => etcd.is_full = true,
            "free-quota" => etcd.is_full = false,
            "snapshot" => etcd.snapshot = Some(etcd.model.clone()),
            "restore" => {
                let mut snapshot = etcd.snapshot.clone().context("there is no snapshot")?;
                let header = snapshot.header();
                // It starts every lease again, and may well be in the same term.
                snapshot.elect(now);
                *snapshot.header_mut() = header;
                snapshot.header_mut().revision += line.setting("bump")?.unwrap_or(0);
                snapshot.header_mut().term = line.setting("term")?.unwrap_or(header.term);
                etcd.force(|model| *model = snapshot);
            }
            "pause-expiry" => etcd.is_expiry_paused = true,
            "wipe" => etcd.force(|model| *model = Model::default()),
            "other-writes" => {
                etcd.model.header_mut().revision += line.word("a count")?.parse::<i64>()?;
            }
            _ => bail!("there is no command {command:?}; see tests/races/README.md"),
        }
        Ok(())
    }
}

fn selection<'a>(line: &mut Line<'a>) -> Result<(&'a str, Kind)> {
    let sidecar = line.word("a sidecar")?;
    Ok((sidecar, Kind::from_str(line.word("a kind")?, false).map_err(Error::msg)?))
}
