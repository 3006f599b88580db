//! A TCP proxy that loses, delays, throttles and cuts traffic on demand.

use std::{
    sync::{
        Arc, Mutex, OnceLock,
        atomic::{AtomicUsize, Ordering},
    },
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::task::AbortOnDropHandle;

const CHUNK_BYTES: usize = 16 * 1024;
/// Small, so that connections take turns on a throttled link as their packets would.
const THROTTLED_CHUNK_BYTES: usize = 1500;
const CHUNKS_HELD: usize = 1024;

/// Runs on the tokio runtime that made it. Faults apply to open and to new connections.
pub struct Proxy {
    address: String,
    faults: watch::Sender<Faults>,
    traffic: Arc<Traffic>,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Faults {
    requests: Flow,
    replies: Flow,
    /// The peer URLs of the etcd members whose connections carry nothing.
    muted_peers: Vec<String>,
    cuts: u64,
    round_trip: Duration,
    bits_per_second: Option<u32>,
}

/// What all connections share.
#[derive(Default)]
struct Traffic {
    connections: AtomicUsize,
    requests: Lane,
    replies: Lane,
}

/// One direction.
#[derive(Default)]
struct Lane {
    bytes: AtomicUsize,
    busy_until: Mutex<Option<Instant>>,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Flow {
    #[default]
    Pass,
    Hold,
    Lose,
}

impl Proxy {
    /// `target` is `host:port`, with or without a scheme.
    pub async fn to(target: impl AsRef<str>) -> Self {
        let target = target.as_ref().rsplit("://").next().unwrap().to_owned();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let faults = watch::Sender::default();
        let traffic = Arc::<Traffic>::default();
        let accepting = accept(listener, target, faults.subscribe(), traffic.clone());
        let _accepting = AbortOnDropHandle::new(tokio::spawn(accepting));
        Self { address, faults, traffic, _accepting }
    }

    /// As `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// How many connections it has accepted so far.
    pub fn connections(&self) -> usize {
        self.traffic.connections.load(Ordering::Relaxed)
    }

    /// How much clients have sent so far.
    pub fn request_bytes(&self) -> usize {
        self.traffic.requests.bytes.load(Ordering::Relaxed)
    }

    /// How much the target has sent so far.
    pub fn reply_bytes(&self) -> usize {
        self.traffic.replies.bytes.load(Ordering::Relaxed)
    }

    /// Delays each direction by half of this, until [`Self::heal`].
    pub fn delay(&self, round_trip: Duration) {
        self.faults.send_modify(|faults| faults.round_trip = round_trip);
    }

    /// Limits each direction, for all connections together, until [`Self::heal`].
    pub fn throttle(&self, bits_per_second: u32) {
        self.faults.send_modify(|faults| faults.bits_per_second = Some(bits_per_second));
    }

    /// Silently loses what clients send. Sockets stay open.
    pub fn drop_requests(&self) {
        self.faults.send_modify(|faults| faults.requests = Flow::Lose);
    }

    /// Silently loses what the target sends. Sockets stay open.
    pub fn drop_replies(&self) {
        self.faults.send_modify(|faults| faults.replies = Flow::Lose);
    }

    pub fn blackhole(&self) {
        self.drop_requests();
        self.drop_replies();
    }

    /// Keeps what clients send until [`Self::heal`], even if they hang up meanwhile.
    pub fn hold_requests(&self) {
        self.faults.send_modify(|faults| faults.requests = Flow::Hold);
    }

    /// Keeps what the target sends until [`Self::heal`].
    pub fn hold_replies(&self) {
        self.faults.send_modify(|faults| faults.replies = Flow::Hold);
    }

    /// Closes every open connection. New ones are accepted.
    pub fn cut(&self) {
        self.faults.send_modify(|faults| faults.cuts += 1);
    }

    /// Delivers what was held. After a loss it closes the connections, because their sockets may
    /// still hold bytes that were meant to be lost.
    pub fn heal(&self) {
        self.faults.send_modify(|faults| {
            let was_losing = [faults.requests, faults.replies].contains(&Flow::Lose);
            *faults = Faults { cuts: faults.cuts + u64::from(was_losing), ..<_>::default() };
        });
    }

    pub(super) fn mute_peer(&self, peer_url: String) {
        self.faults.send_modify(|faults| faults.muted_peers.push(peer_url));
    }
}

async fn accept(
    listener: TcpListener,
    target: String,
    faults: watch::Receiver<Faults>,
    traffic: Arc<Traffic>,
) {
    let mut links = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        traffic.connections.fetch_add(1, Ordering::Relaxed);
        let link = Link { faults: faults.clone(), traffic: traffic.clone(), peer: OnceLock::new() };
        links.spawn(link.run(client, target.clone()));
        while links.try_join_next().is_some() {}
    }
}

impl Lane {
    async fn carry(&self, bytes: usize, bits_per_second: Option<u32>) {
        self.bytes.fetch_add(bytes, Ordering::Relaxed);
        let Some(rate) = bits_per_second else { return };
        let start = {
            let (mut busy_until, now) = (self.busy_until.lock().unwrap(), Instant::now());
            let start = busy_until.map_or(now, |until| until.max(now));
            *busy_until = Some(start + Duration::from_secs(8 * bytes as u64) / rate);
            start
        };
        sleep_until(start).await;
    }
}

/// One proxied connection.
struct Link {
    faults: watch::Receiver<Faults>,
    traffic: Arc<Traffic>,
    /// The peer URL of the etcd member that dialled, if one did.
    peer: OnceLock<String>,
}

impl Link {
    async fn run(self, mut client: TcpStream, target: String) -> Option<()> {
        let cuts = self.faults.borrow().cuts;
        let mut server = TcpStream::connect(target).await.ok()?;
        client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let requests =
            self.pump(from_client, to_server, &self.traffic.requests, |faults| faults.requests);
        let replies =
            self.pump(from_server, to_client, &self.traffic.replies, |faults| faults.replies);
        tokio::select! {
            biased;
            () = self.until(|faults| faults.cuts != cuts) => None,
            _ = async { tokio::try_join!(requests, replies) } => None,
        }
    }

    /// Carries one direction to its end. Fails when a fault that lost bytes is over.
    async fn pump(
        &self,
        mut from: ReadHalf<'_>,
        mut to: WriteHalf<'_>,
        lane: &Lane,
        direction: fn(&Faults) -> Flow,
    ) -> Result<(), ()> {
        let flow = |faults: &Faults| match self.peer.get() {
            Some(peer) if faults.muted_peers.contains(peer) => Flow::Lose,
            _ => direction(faults),
        };
        let (held, mut due) = mpsc::channel::<(Instant, Vec<u8>)>(CHUNKS_HELD);
        let read = async move {
            let mut buffer = vec![0; CHUNK_BYTES];
            loop {
                let rate = self.faults.borrow().bits_per_second;
                let room = rate.map_or(CHUNK_BYTES, |_| THROTTLED_CHUNK_BYTES);
                let Ok(length @ 1..) = from.read(&mut buffer[..room]).await else { return Ok(()) };
                self.note_peer(&buffer[..length]);
                lane.carry(length, rate).await;
                let arrival = Instant::now() + self.faults.borrow().round_trip / 2;
                held.send((arrival, buffer[..length].to_vec())).await.map_err(drop)?;
            }
        };
        let write = async {
            loop {
                let chunk = due.recv().await;
                // Even a sleep that is over waits for the timer's next millisecond.
                if let Some((arrival, _)) = chunk.as_ref().filter(|(at, _)| *at > Instant::now()) {
                    sleep_until(*arrival).await;
                }
                self.until(|faults| flow(faults) != Flow::Hold).await;
                if flow(&self.faults.borrow()) == Flow::Lose {
                    self.until(|faults| flow(faults) != Flow::Lose).await;
                    return Err(());
                }
                // A side that has hung up must not stop what it sent earlier from arriving.
                match chunk {
                    Some((_, chunk)) => drop(to.write_all(&chunk).await),
                    None => return to.shutdown().await.or(Ok(())),
                }
            }
        };
        tokio::try_join!(read, write).map(drop)
    }

    async fn until(&self, condition: impl FnMut(&Faults) -> bool) {
        let _ = self.faults.clone().wait_for(condition).await;
    }

    /// All members dial from the same address, but name themselves in their Raft requests.
    fn note_peer(&self, chunk: &[u8]) {
        if chunk.starts_with(b"GET /raft") || chunk.starts_with(b"POST /raft") {
            let request = String::from_utf8_lossy(chunk);
            if let Some(url) = request.lines().find_map(|line| line.strip_prefix("X-Peerurls: ")) {
                self.peer.get_or_init(|| url.to_owned());
            }
        }
    }
}
