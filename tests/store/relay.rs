//! Hands each TCP connection to the next of some servers.

use tokio::{
    io::copy_bidirectional,
    net::{TcpListener, TcpStream},
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

/// Closes its connections when it is dropped.
pub struct Relay {
    pub address: String,
    _accepting: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn at(address: &str, targets: Vec<String>) -> Self {
        let listener = TcpListener::bind(address).await.unwrap();
        let address = listener.local_addr().unwrap().to_string();
        let accepting = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            for target in targets.into_iter().cycle() {
                let (mut client, _) = listener.accept().await.unwrap();
                connections.spawn(async move {
                    let mut server = TcpStream::connect(target).await?;
                    client.set_nodelay(true).and(server.set_nodelay(true))?;
                    copy_bidirectional(&mut client, &mut server).await
                });
            }
        });
        Self { address, _accepting: AbortOnDropHandle::new(accepting) }
    }
}
