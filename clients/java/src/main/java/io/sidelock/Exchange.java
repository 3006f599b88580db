package io.sidelock;

import static java.util.concurrent.TimeUnit.NANOSECONDS;

import io.grpc.CallOptions;
import io.grpc.Channel;
import io.grpc.ClientCall;
import io.grpc.Context;
import io.grpc.Metadata;
import io.grpc.MethodDescriptor;
import io.grpc.Status;
import java.util.ArrayList;
import java.util.concurrent.BlockingQueue;
import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.atomic.AtomicBoolean;
import java.util.function.Consumer;
import java.util.function.Function;

/** One RPC under way. It takes no thread: its replies are either waited for or forwarded. */
final class Exchange<T> {
  /** A message, or else null and how the RPC ended. */
  record Reply<T>(T message, Status status, Metadata trailers) {
    SidelockException error() {
      return SidelockException.of(status, trailers);
    }
  }

  /** Later messages supersede earlier ones, so a slow reader loses the oldest. */
  private static final int MAX_UNREAD = 64;

  final long sentAt = Time.now();

  private final ClientCall<?, ?> call;
  private final BlockingQueue<Reply<T>> unread = new LinkedBlockingQueue<>();
  private final AtomicBoolean isOver = new AtomicBoolean();
  private Consumer<Reply<T>> recipient;

  private Exchange(ClientCall<?, ?> call) {
    this.call = call;
  }

  static <Q, R, T> Exchange<T> start(
      Channel channel,
      MethodDescriptor<Q, R> method,
      Metadata headers,
      Q request,
      Function<R, T> read) {
    // A hold must not end with the gRPC request that the caller happens to be serving.
    Context caller = Context.ROOT.attach();
    try {
      ClientCall<Q, R> call = channel.newCall(method, CallOptions.DEFAULT);
      var exchange = new Exchange<T>(call);
      call.start(exchange.listener(read), headers);
      call.request(Integer.MAX_VALUE);
      call.sendMessage(request);
      call.halfClose();
      return exchange;
    } finally {
      Context.ROOT.detach(caller);
    }
  }

  /** The next reply, or null if none has come by the deadline. */
  Reply<T> next(long deadline) throws InterruptedException {
    Reply<T> reply = unread.poll(deadline - Time.now(), NANOSECONDS);
    return reply != null ? reply : unread.poll(Time.caughtUp(deadline) - Time.now(), NANOSECONDS);
  }

  /** As {@link #next}, and keeps an interrupt for later. */
  Reply<T> nextUninterruptibly(long deadline) {
    boolean wasInterrupted = false;
    try {
      while (true) {
        try {
          return next(deadline);
        } catch (InterruptedException interrupt) {
          wasInterrupted = true;
        }
      }
    } finally {
      if (wasInterrupted) {
        Thread.currentThread().interrupt();
      }
    }
  }

  /** Passes on all further replies, mostly on gRPC's own thread, which must never be blocked. */
  void forward(Consumer<Reply<T>> to) {
    var missed = new ArrayList<Reply<T>>();
    synchronized (this) {
      recipient = to;
      unread.drainTo(missed);
    }
    missed.forEach(to);
  }

  void cancel() {
    // Cancelling builds a stack trace, and a ClientCall is not thread-safe.
    if (!isOver.getAndSet(true)) {
      call.cancel("the client hung up", null);
    }
  }

  private <R> ClientCall.Listener<R> listener(Function<R, T> read) {
    return new ClientCall.Listener<>() {
      @Override
      public void onMessage(R message) {
        receive(new Reply<>(read.apply(message), null, null));
      }

      @Override
      public void onClose(Status status, Metadata trailers) {
        isOver.set(true);
        receive(new Reply<>(null, status, trailers));
      }
    };
  }

  private void receive(Reply<T> reply) {
    Consumer<Reply<T>> to;
    synchronized (this) {
      to = recipient;
      if (to == null) {
        if (unread.size() == MAX_UNREAD) {
          unread.poll();
        }
        unread.add(reply);
        return;
      }
    }
    to.accept(reply);
  }
}
