//! `sidelock serve`.

mod address;
mod backend;
mod descriptors;
mod flags;
mod listener;
mod machine;
mod prefix;
mod unix;

use std::{io, process::ExitCode, time::Duration};

use prometheus_client::registry::Registry;
use tokio::{
    signal::unix::{Signal, SignalKind, signal},
    task::JoinSet,
};
use tokio_util::sync::CancellationToken;

pub use flags::Args;

use crate::{
    api::{Admin, CallLimits, ConnectionLimit, Connections, Elector, Handler, Pipeline, Services},
    driver::Driver,
    engine::{Config, Sizes, format::Layout},
    inspect::{Inspector, Lookout},
    layers::Records,
    telemetry::Traces,
};
use backend::Backend;
use listener::Listener;

pub async fn run(args: Args) -> anyhow::Result<ExitCode> {
    args.check()?;
    let mut registry = Registry::default();
    let _log = args.logs.install(&mut registry)?;
    let backend = Backend::open(&args, &mut registry)?;
    let signals = StopSignals::listen()?;
    let max_connections = descriptors::connection_limit(args.max_connections());

    let bind = |role, address| Listener::bind(role, address, args.socket_mode);
    let api_listeners = args.listen.iter().map(|address| bind("api", address));
    let api_listeners = api_listeners.collect::<anyhow::Result<Vec<_>>>()?;
    let admin_listener = args.admin_listen.as_ref().map(|it| bind("admin", it)).transpose()?;
    let election = match args.election.candidate()? {
        Some(candidate) => {
            let elector = Elector::new(candidate, args.election.elect_poll);
            Some((elector, bind("elect", &args.election.elect_listen)?))
        }
        None => None,
    };

    let config = Config {
        id: args.id(&api_listeners[0].address).into(),
        machine: machine::fingerprint(),
        layout: Layout::new(&args.prefix),
        max_tickets: args.max_tickets(),
        max_waiters: args.max_waiters,
        sizes: Sizes::new(args.etcd.logs_in()),
        history: args.logs.history,
        has_offset: !args.dev,
    };
    let version = env!("CARGO_PKG_VERSION");
    let max_tickets = config.max_tickets;
    tracing::info!(%version, id = ?config.id, prefix = ?args.prefix, max_tickets, max_connections, "starting");

    let (draining, closing) = (CancellationToken::new(), CancellationToken::new());
    let traces = Traces::from_environment(&config.id);
    let inspector = Inspector::new(backend.store(), config.layout.clone(), &mut registry);
    let (driver, locks) = Driver::new(config.clone(), backend.store(), &mut registry);
    let services = Services {
        locks: locks.clone(),
        inspector: inspector.clone(),
        records: Records::new(inspector.clone(), args.max_records),
        diagnose: backend.into_diagnose(&config),
        allow_release: args.allow_release,
        closing: closing.clone(),
    };
    let tracer = traces.as_ref().map(Traces::tracer);
    let limits = CallLimits { app_timeout: args.app_timeout, max_tickets };
    let pipeline = Pipeline::new(services, limits, &mut registry, tracer);

    let connections = Connections::new(args.app_timeout, closing);
    let limit = ConnectionLimit::new(max_connections);
    let mut tasks = JoinSet::new();
    let lookout = Lookout::new(inspector.clone(), config.id.clone(), &mut registry);
    tasks.spawn(lookout.run(driver.suspect_wait()));
    for listener in api_listeners {
        let handler = Handler::api(&pipeline, listener.hosts()).await;
        listener.serve(handler, &limit, &connections, &mut tasks);
    }
    if let Some((elector, listener)) = election {
        let handler = elector.handler(listener.hosts());
        listener.serve(handler, &limit, &connections, &mut tasks);
        tasks.spawn(elector.clone().observe(inspector.clone()));
        tasks.spawn(elector.campaign(locks, draining.clone()));
    }
    if let Some(listener) = admin_listener {
        let admin = Admin { registry, inspector, draining: draining.clone() };
        // Its own, so that a crowd of apps never fails a probe.
        let limit = ConnectionLimit::new(descriptors::ADMIN_CONNECTIONS);
        listener.serve(admin.into_handler(), &limit, &connections, &mut tasks);
    }

    drive(driver, signals, draining, args.drain_timeout()).await;
    connections.close().await;
    // Only now may a successor with the same id get the address: this process answers no more.
    tasks.shutdown().await;
    if let Some(traces) = traces {
        traces.flush().await;
    }
    tracing::info!("stopped");
    Ok(ExitCode::SUCCESS)
}

async fn drive(
    driver: Driver,
    mut signals: StopSignals,
    draining: CancellationToken,
    timeout: Duration,
) {
    let drain_over = CancellationToken::new();
    let run = driver.run(draining.clone().cancelled_owned(), drain_over.clone().cancelled_owned());
    tokio::spawn(async move {
        signals.next().await;
        tracing::info!(?timeout, "draining; signal again to stop at once");
        draining.cancel();
        let _ = tokio::time::timeout(timeout, signals.next()).await;
        drain_over.cancel();
    });
    // A task of its own, because waking the main one costs a system call.
    tokio::spawn(run).await.expect("a panic in the engine ends the process");
}

struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
}

impl StopSignals {
    fn listen() -> io::Result<Self> {
        let terminate = signal(SignalKind::terminate())?;
        Ok(Self { terminate, interrupt: signal(SignalKind::interrupt())? })
    }

    async fn next(&mut self) {
        tokio::select! {
            _ = self.terminate.recv() => {}
            _ = self.interrupt.recv() => {}
        }
    }
}
