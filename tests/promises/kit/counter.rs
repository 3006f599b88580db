//! Work that goes wrong if two holds overlap.

use std::cell::{Cell, RefCell};

use futures_util::future::join_all;

use super::{App, LockRequest, millis, pause};

/// Has every caller add 1 to an unprotected counter `rounds` times. Checks the sum and that the
/// tokens rise, and returns those.
pub async fn count_under_lock(callers: &[(&App, LockRequest)], rounds: usize) -> Vec<i64> {
    let (counter, tokens) = (Cell::new(0), RefCell::new(Vec::new()));
    join_all(callers.iter().map(async |(app, request)| {
        for _ in 0..rounds {
            let grant = app.lock(request.clone()).await;
            let read = counter.get();
            tokens.borrow_mut().push(grant.token);
            pause(millis(2)).await;
            counter.set(read + 1);
            app.unlock(&grant).await;
        }
    }))
    .await;

    assert_eq!(counter.get(), callers.len() * rounds);
    assert!(tokens.borrow().is_sorted_by(|earlier, later| earlier < later));
    tokens.take()
}
