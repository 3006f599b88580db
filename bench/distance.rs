//! Relays that put servers a network's round trip away, for a kernel that cannot delay packets.
//!
//! They use threads, because tokio's timers have a grain of a millisecond.

use std::{
    io::{self, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, mpsc},
    thread,
    time::{Duration, Instant},
};

use anyhow::Result;
use tokio_util::task::AbortOnDropHandle;

use crate::statistics::{Samples, milliseconds};

const PINGS: usize = 300;

/// A round trip to add.
#[derive(Clone, Copy, Default)]
pub struct Distance {
    pub wanted: Duration,
    /// The median that a relay added on the idle machine, in milliseconds.
    pub measured: f64,
    /// Less than half of what is wanted, since relaying takes time too.
    one_way: Duration,
}

/// The addresses to use for some servers. Their relays take connections until this is dropped.
pub struct Afar {
    pub addresses: Vec<String>,
    _listeners: Vec<AbortOnDropHandle<io::Result<()>>>,
}

/// No bytes stand for the end of the stream.
struct Parcel {
    due: Instant,
    to: Arc<TcpStream>,
    bytes: Vec<u8>,
}

impl Distance {
    pub async fn calibrate(wanted: Duration) -> Result<Self> {
        let mut distance = Self { wanted, measured: 0.0, one_way: wanted / 2 };
        if !wanted.is_zero() {
            let direct = Self::default().ping().await?;
            let added = Duration::from_secs_f64((distance.ping().await? - direct).max(0.0) / 1e3);
            distance.one_way = (2 * wanted).saturating_sub(added) / 2;
            distance.measured = distance.ping().await? - direct;
        }
        Ok(distance)
    }

    /// Each server is `HOST:PORT`, perhaps after a scheme.
    pub async fn reach(self, servers: &[String]) -> Result<Afar> {
        if self.wanted.is_zero() {
            return Ok(Afar { addresses: servers.to_vec(), _listeners: Vec::new() });
        }
        let (post, parcels) = mpsc::channel();
        thread::spawn(move || deliver(parcels));
        let (mut addresses, mut listeners) = (Vec::new(), Vec::new());
        for server in servers {
            let target = server.rsplit('/').next().unwrap_or(server);
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await?;
            addresses.push(server.replace(target, &listener.local_addr()?.to_string()));
            let relay = self.relay(listener, target.to_owned(), post.clone());
            listeners.push(AbortOnDropHandle::new(tokio::spawn(relay)));
        }
        Ok(Afar { addresses, _listeners: listeners })
    }

    async fn relay(
        self,
        listener: tokio::net::TcpListener,
        target: String,
        post: mpsc::Sender<Parcel>,
    ) -> io::Result<()> {
        loop {
            let near = Arc::new(listener.accept().await?.0.into_std()?);
            let far = Arc::new(TcpStream::connect(&target)?);
            near.set_nonblocking(false)?;
            for (from, to) in [(near.clone(), far.clone()), (far, near)] {
                to.set_nodelay(true)?;
                let post = post.clone();
                thread::spawn(move || self.collect(&from, &to, &post));
            }
        }
    }

    fn collect(self, mut from: &TcpStream, to: &Arc<TcpStream>, post: &mpsc::Sender<Parcel>) {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).unwrap_or(0);
            let (due, bytes) = (Instant::now() + self.one_way, buffer[..length].to_vec());
            if post.send(Parcel { due, to: to.clone(), bytes }).is_err() || length == 0 {
                return;
            }
        }
    }

    /// The median time to an echo server and back, in milliseconds.
    async fn ping(self) -> Result<f64> {
        let server = TcpListener::bind("127.0.0.1:0")?;
        let afar = self.reach(&[server.local_addr()?.to_string()]).await?;
        thread::spawn(move || server.accept().and_then(|(it, _)| io::copy(&mut &it, &mut &it)));
        let address = afar.addresses[0].clone();
        let pings = tokio::task::spawn_blocking(move || {
            let mut stream = TcpStream::connect(address)?;
            let ping = |_| {
                let sent = Instant::now();
                stream.write_all(b"?")?;
                stream.read_exact(&mut [0]).map(|()| milliseconds(sent.elapsed()))
            };
            (0..PINGS).map(ping).collect::<io::Result<Samples>>()
        });
        Ok(pings.await??.median())
    }
}

/// All parcels have the same delay, so they come in the order in which they are due.
fn deliver(parcels: mpsc::Receiver<Parcel>) {
    for Parcel { due, to, bytes } in parcels {
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if bytes.is_empty() || (&*to).write_all(&bytes).is_err() {
            let _ = to.shutdown(Shutdown::Both);
        }
    }
}
