//! Prints one caller's lock cycles a second. Its arguments are PEER ADDRESS SECONDS.

use std::{
    env,
    error::Error,
    time::{Duration, Instant},
};

use sidelock::client::Client;

use self::stubs::{LockRequest, UnlockRequest, lock_service_client::LockServiceClient};

#[allow(dead_code, clippy::doc_lazy_continuation)]
mod stubs {
    tonic::include_proto!("sidelock.v1");
}

type Outcome<T> = Result<T, Box<dyn Error>>;

const NAME: &str = "bench";

#[tokio::main(flavor = "current_thread")]
async fn main() -> Outcome<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [peer, address, seconds] = &arguments[..] else {
        return Err("give PEER ADDRESS SECONDS".into());
    };
    let length = Duration::try_from_secs_f64(seconds.parse()?)?;
    match peer.as_str() {
        "client" => {
            let client = Client::new(address)?;
            measure(length, async || Ok(client.lock(NAME).await?.unlock().await?)).await
        }
        "stubs" => {
            let mut locks = LockServiceClient::connect(format!("http://{address}")).await?;
            let cycle = async || {
                let request = LockRequest { name: NAME.into(), ..LockRequest::default() };
                let grant = locks.lock(request).await?.into_inner().grant.ok_or("no grant")?;
                locks.unlock(UnlockRequest { handle: grant.handle }).await?;
                Ok(())
            };
            measure(length, cycle).await
        }
        "redis" => {
            let locks = rslock::LockManager::new(vec![format!("redis://{address}")]);
            let cycle = async || {
                locks.unlock(&locks.lock(NAME, Duration::from_secs(10)).await?).await;
                Ok(())
            };
            measure(length, cycle).await
        }
        _ => Err(format!("{peer} is not client, stubs or redis").into()),
    }
}

async fn measure(length: Duration, mut cycle: impl AsyncFnMut() -> Outcome<()>) -> Outcome<()> {
    let mut rate = 0.0;
    for length in [length / 5, length] {
        let (started, mut cycles) = (Instant::now(), 0);
        while started.elapsed() < length {
            cycle().await?;
            cycles += 1;
        }
        rate = f64::from(cycles) / started.elapsed().as_secs_f64();
    }
    println!("{rate:.0}");
    Ok(())
}
