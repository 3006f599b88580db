package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;

/** An RPC with one request, whose replies a thread of the app waits for. */
final class Exchange<R> extends ClientCall.Listener<R> {
  /** A message, or else null and how the RPC ended. */
  record Reply<R>(R message, Status status, Metadata trailers) {
    SidelockException error() {
      return SidelockException.of(status, trailers);
    }
  }

  /** Later messages supersede earlier ones, so a slow reader loses the oldest. */
  private static final int MAX_UNREAD = 64;

  private final ClientCall<?, R> call;
  private final BlockingQueue<Reply<R>> unread = new LinkedBlockingQueue<>(MAX_UNREAD);

  private Exchange(ClientCall<?, R> call) {
    this.call = call;
  }

  static <Q, R> Exchange<R> start(ClientCall<Q, R> call, Q request) {
    var exchange = new Exchange<>(call);
    call.start(exchange, new Metadata());
    call.request(Integer.MAX_VALUE);
    call.sendMessage(request);
    call.halfClose();
    return exchange;
  }

  /** The next reply, or null if none comes within the span. */
  Reply<R> next(long span) throws InterruptedException {
    return unread.poll(span, NANOSECONDS);
  }

  void cancel() {
    call.cancel("the client hung up", null);
  }

  @Override
  public void onMessage(R message) {
    Startup.finish();
    receive(new Reply<>(message, null, null));
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    receive(new Reply<>(null, status, trailers));
  }

  private void receive(Reply<R> reply) {
    while (!unread.offer(reply)) {
      unread.poll();
    }
  }
}
