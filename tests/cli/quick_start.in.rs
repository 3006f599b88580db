use std::time::Duration;

use sidelock::client::{Client, Error, Lock};

#[tokio::main(flavor = "current_thread")]
async fn main() -> Result<(), Error> {
    let client = Client::from_env()?;
    let guard = client.lock(Lock::new("report").wait(Duration::from_secs(30))).await?;
    guard.protect(write_report(guard.token())).await?;
    guard.unlock().await
}

async fn write_report(token: i64) {
    println!("writing the report with token {token}");
}
