//! A TCP proxy that loses, delays and cuts traffic on demand.

use std::sync::{
    Arc, OnceLock,
    atomic::{AtomicUsize, Ordering},
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{
        TcpListener, TcpStream,
        tcp::{ReadHalf, WriteHalf},
    },
    sync::{mpsc, watch},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

const CHUNK_BYTES: usize = 16 * 1024;
const CHUNKS_HELD: usize = 1024;

/// Runs on the tokio runtime that made it. Faults apply to open and to new connections.
pub struct Proxy {
    address: String,
    faults: watch::Sender<Faults>,
    connections: Arc<AtomicUsize>,
    _accepting: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct Faults {
    requests: Flow,
    replies: Flow,
    /// The peer URLs of the etcd members whose connections carry nothing.
    muted_peers: Vec<String>,
    cuts: u64,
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
        let connections = Arc::<AtomicUsize>::default();
        let accepting = accept(listener, target, faults.subscribe(), connections.clone());
        let _accepting = AbortOnDropHandle::new(tokio::spawn(accepting));
        Self { address, faults, connections, _accepting }
    }

    /// As `127.0.0.1:PORT`.
    pub fn address(&self) -> String {
        self.address.clone()
    }

    /// How many connections it has accepted so far.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::Relaxed)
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
    connections: Arc<AtomicUsize>,
) {
    let mut links = JoinSet::new();
    while let Ok((client, _)) = listener.accept().await {
        connections.fetch_add(1, Ordering::Relaxed);
        let link = Link { faults: faults.clone(), peer: OnceLock::new() };
        links.spawn(link.run(client, target.clone()));
        while links.try_join_next().is_some() {}
    }
}

/// One proxied connection.
struct Link {
    faults: watch::Receiver<Faults>,
    /// The peer URL of the etcd member that dialled, if one did.
    peer: OnceLock<String>,
}

impl Link {
    async fn run(self, mut client: TcpStream, target: String) -> Option<()> {
        let cuts = self.faults.borrow().cuts;
        let mut server = TcpStream::connect(target).await.ok()?;
        client.set_nodelay(true).and(server.set_nodelay(true)).ok()?;
        let ((from_client, to_client), (from_server, to_server)) = (client.split(), server.split());
        let requests = self.pump(from_client, to_server, |faults| faults.requests);
        let replies = self.pump(from_server, to_client, |faults| faults.replies);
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
        direction: fn(&Faults) -> Flow,
    ) -> Result<(), ()> {
        let flow = |faults: &Faults| match self.peer.get() {
            Some(peer) if faults.muted_peers.contains(peer) => Flow::Lose,
            _ => direction(faults),
        };
        let (held, mut due) = mpsc::channel::<Vec<u8>>(CHUNKS_HELD);
        let read = async move {
            let mut buffer = vec![0; CHUNK_BYTES];
            while let Ok(length @ 1..) = from.read(&mut buffer).await {
                self.note_peer(&buffer[..length]);
                held.send(buffer[..length].to_vec()).await.map_err(drop)?;
            }
            Ok(())
        };
        let write = async {
            loop {
                let chunk = due.recv().await;
                self.until(|faults| flow(faults) != Flow::Hold).await;
                if flow(&self.faults.borrow()) == Flow::Lose {
                    self.until(|faults| flow(faults) != Flow::Lose).await;
                    return Err(());
                }
                // A side that has hung up must not stop what it sent earlier from arriving.
                match chunk {
                    Some(chunk) => drop(to.write_all(&chunk).await),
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
