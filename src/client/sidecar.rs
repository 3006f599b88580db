//! The connection, and what every call does when it breaks.

use std::{
    sync::{
        Arc, OnceLock,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use tokio::{
    runtime,
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tonic::{
    Response, Status,
    transport::{Channel, Endpoint},
};

use super::{DEFAULT_ADDRESS, Error};

/// The sidecar is on this host, so a steady pace costs little and finds it soon after a restart.
pub const RETRY_PAUSE: Duration = Duration::from_millis(50);
/// A running sidecar answers within 5 s, if only to say that etcd does not.
pub const ANSWER_LIMIT: Duration = Duration::from_secs(8);

const DEFAULT_PATIENCE: Duration = Duration::from_secs(10);
const PING_PERIOD: Duration = Duration::from_secs(2);

#[derive(Clone, Debug)]
pub struct Sidecar {
    /// How long an outage may last before a call gives up.
    pub patience: Duration,
    link: Arc<Link>,
}

#[derive(Debug)]
struct Link {
    address: String,
    endpoint: Endpoint,
    /// Made on first use, because that takes a runtime.
    channel: OnceLock<Channel>,
    pinged_channel: OnceLock<Channel>,
    has_answered: AtomicBool,
    /// Each clean-up that is under way holds a receiver.
    clean_ups: watch::Sender<()>,
}

impl Sidecar {
    pub fn new(address: &str) -> Result<Self, Error> {
        let address = Some(address.trim()).filter(|it| !it.is_empty()).unwrap_or(DEFAULT_ADDRESS);
        let endpoint = endpoint(address).ok_or_else(|| {
            Error::Invalid(format!("the address {address:?} is neither HOST:PORT nor unix:PATH"))
        })?;
        let link = Link {
            address: address.to_owned(),
            endpoint,
            channel: OnceLock::new(),
            pinged_channel: OnceLock::new(),
            has_answered: AtomicBool::new(false),
            clean_ups: watch::Sender::new(()),
        };
        Ok(Self { patience: DEFAULT_PATIENCE, link: Arc::new(link) })
    }

    pub fn address(&self) -> &str {
        &self.link.address
    }

    pub fn channel(&self) -> Channel {
        self.link.channel.get_or_init(|| self.link.endpoint.connect_lazy()).clone()
    }

    /// For watchers, who have no deadline to reveal a frozen sidecar. Holds stay off it: hanging
    /// up would cost a waiter its place and trigger `release_on_disconnect`.
    pub fn pinged_channel(&self) -> Channel {
        let connect = || {
            let endpoint = self.link.endpoint.clone().http2_keep_alive_interval(PING_PERIOD);
            endpoint.keep_alive_timeout(PING_PERIOD).connect_lazy()
        };
        self.link.pinged_channel.get_or_init(connect).clone()
    }

    pub fn has_answered(&self) -> bool {
        self.link.has_answered.load(Ordering::Relaxed)
    }

    /// Runs `call` in the background, if there is still a runtime.
    pub fn clean_up(&self, call: impl Future + Send + 'static) {
        let Ok(runtime) = runtime::Handle::try_current() else { return };
        let under_way = self.link.clean_ups.subscribe();
        runtime.spawn(async move {
            let _ = timeout(ANSWER_LIMIT, call).await;
            drop(under_way);
        });
    }

    /// Gives the clean-ups a moment, for a process that is about to exit.
    #[cfg(feature = "server")]
    pub async fn finish_clean_ups(&self) {
        let _ = timeout(Duration::from_secs(1), self.link.clean_ups.closed()).await;
    }

    /// Makes a call that is safe to repeat, until it is answered or patience runs out.
    pub async fn call<T, F>(&self, call: impl FnMut(Channel) -> F) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        self.call_within(ANSWER_LIMIT, call).await
    }

    /// As [`Self::call`], with `limit` for each attempt.
    pub async fn call_within<T, F>(
        &self,
        limit: Duration,
        mut call: impl FnMut(Channel) -> F,
    ) -> Result<T, Error>
    where
        F: Future<Output = Result<Response<T>, Status>>,
    {
        let started = Instant::now();
        loop {
            match self.answer_within(limit, call(self.channel())).await {
                Err(Error::Unavailable(_)) if started.elapsed() < self.patience => {
                    sleep(RETRY_PAUSE).await;
                }
                outcome => return outcome.map(Response::into_inner),
            }
        }
    }

    pub async fn answer_within<T>(
        &self,
        limit: Duration,
        answer: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Error> {
        let Ok(answer) = timeout(limit, answer).await else {
            return Err(self.silence());
        };
        // Only a failure of the connection has a source.
        if answer.as_ref().err().and_then(std::error::Error::source).is_none() {
            self.link.has_answered.store(true, Ordering::Relaxed);
        }
        answer.map_err(|status| self.error(&status))
    }

    pub fn error(&self, status: &Status) -> Error {
        Error::from_status(status, self.address())
    }

    pub fn silence(&self) -> Error {
        Error::unreachable(self.address(), "it does not answer")
    }
}

fn endpoint(address: &str) -> Option<Endpoint> {
    if let Some(path) = address.strip_prefix("unix:") {
        return address.parse().ok().filter(|_| !path.is_empty());
    }
    let authority = address.strip_prefix("http://").unwrap_or(address).trim_end_matches('/');
    let (host, port) = authority.rsplit_once(':')?;
    let port: u16 = port.parse().ok()?;
    let host = if host.is_empty() { "localhost" } else { host };
    format!("http://{host}:{port}").parse().ok().filter(|_| !host.contains('/'))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_taken_as_people_type_them() {
        for address in ["localhost:7", " http://localhost:7/ ", ":7"] {
            let sidecar = Sidecar::new(address).unwrap();
            assert_eq!(sidecar.link.endpoint.uri(), "http://localhost:7/");
        }
        for address in ["[::1]:7", "unix:/run/s.sock", "unix:///run/s.sock", "unix:s.sock", ""] {
            assert!(Sidecar::new(address).is_ok(), "{address}");
        }
    }

    #[test]
    fn a_bad_address_is_refused_before_any_call() {
        for address in ["localhost", "https://localhost:7", "a b:7", "localhost:70000", "unix:"] {
            assert!(matches!(Sidecar::new(address), Err(Error::Invalid(_))), "{address}");
        }
    }
}
