//! Pauses that grow, with jitter so that sidecars do not return to etcd in step.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(50);
pub const LONGEST: Duration = Duration::from_secs(1);

pub struct Backoff(Duration);

impl Backoff {
    pub fn new() -> Self {
        Self(FIRST)
    }

    pub async fn pause(&mut self) {
        tokio::time::sleep(self.0.mul_f32(0.5 + fastrand::f32() / 2.0)).await;
        self.0 = LONGEST.min(self.0 * 3 / 2);
    }
}
