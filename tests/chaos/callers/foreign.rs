//! Another etcd client, which follows the recipe of Go's `concurrency.Mutex`.

use std::sync::Arc;

use etcd_client::{Client, Error, GetOptions, PutOptions};
use fastrand::Rng;
use tokio::time::timeout;

use super::{PREFIX, World, plan::MUTEX};
use crate::history::{
    Ask, CallId, MILLISECOND, Micros, SECOND, Step, Way, duration, millis, sleep,
};

/// Each call has a lease of its own and never renews it, so its validity is beyond doubt.
const LEASE: Micros = 5 * SECOND;
const PATIENCE: Micros = 4 * SECOND;
const POLL_GAP: Micros = 50 * MILLISECOND;

pub async fn play(world: Arc<World>, caller: usize, mut rng: Rng) {
    let names = vec![MUTEX.into()];
    let ask =
        Ask { caller, way: Way::Foreign, names, ttl: LEASE, has_low_token: true, ..Ask::default() };
    let history = &world.history;
    loop {
        sleep(millis(&mut rng, 200..1200)).await;
        let is_last = world.calm.is_cancelled();
        let (call, until, mut etcd) =
            (world.ask(&ask), history.now() + LEASE, world.member(&mut rng));
        let lease = rng.i64(1..);
        let outcome = timeout(duration(PATIENCE), lock(&world, &mut etcd, call, lease)).await;
        if let Ok(Ok(token)) = outcome {
            history.step(call, Step::Told { token, until });
            world.resource.write(history, call, &ask, token);
            sleep(millis(&mut rng, 10..300)).await;
            world.resource.write(history, call, &ask, token);
            history.step(call, Step::Unlocking);
        } else {
            history.step(call, Step::Cancelled);
        }
        // If this fails, the lease runs out.
        let _ = timeout(duration(SECOND), etcd.lease_revoke(lease)).await;
        if is_last && matches!(outcome, Ok(Ok(_))) {
            return;
        }
    }
}

/// Returns the token that sidelock would give its key. It polls where Go watches.
async fn lock(world: &World, etcd: &mut Client, call: CallId, lease: i64) -> Result<i64, Error> {
    let queue = format!("{PREFIX}{MUTEX}/");
    let options = etcd_client::LeaseGrantOptions::new().with_id(lease);
    etcd.lease_grant(LEASE / SECOND, Some(options)).await?;
    let options = PutOptions::new().with_lease(lease);
    let reply = etcd.put(format!("{queue}{lease:x}"), "", Some(options)).await?;
    let created = reply.header().expect("a header").revision();
    world.history.step(call, Step::Queued);
    loop {
        let options = GetOptions::new().with_prefix().with_max_create_revision(created);
        let keys = etcd.get(queue.as_str(), Some(options)).await?.take_kvs();
        if matches!(&keys[..], [own] if own.create_revision() == created) {
            return Ok(1000 * created);
        }
        sleep(POLL_GAP).await;
    }
}
