package io.sidelock;

import io.grpc.ClientCall;
import io.grpc.Metadata;
import io.grpc.Status;
import io.sidelock.v1.Command;
import io.sidelock.v1.Event;

/** One stream of a session, whose lock guards it. */
final class Link extends ClientCall.Listener<Event> {
  static final UnavailableException CONGESTED =
      new UnavailableException("the sidecar has stopped reading this client's commands");

  /** With this many commands in gRPC's buffer, new calls and pings are held back. */
  private static final int MAX_UNSENT = 65_536;

  private final Session session;
  private final ClientCall<Command, Event> call;
  private boolean isOpen;
  private int unsent;

  private Link(Session session, ClientCall<Command, Event> call) {
    this.session = session;
    this.call = call;
  }

  /** It can be open by the time that this returns. */
  static Link start(Session session, ClientCall<Command, Event> call) {
    var link = new Link(session, call);
    call.start(link, new Metadata());
    call.request(1);
    return link;
  }

  /** Commands wait for a connection, so that a call that never had one has nothing to withdraw. */
  boolean isOpen() {
    return isOpen;
  }

  boolean isCongested() {
    return unsent >= MAX_UNSENT && !call.isReady();
  }

  void send(Command.Builder command) {
    unsent = call.isReady() ? 0 : unsent + 1;
    call.sendMessage(command.setSeq(Time.now()).build());
  }

  @Override
  public void onReady() {
    session.locked(this::open);
  }

  @Override
  public void onMessage(Event event) {
    Startup.finish();
    session.locked(() -> session.heard(this, event));
    call.request(1);
  }

  @Override
  public void onClose(Status status, Metadata trailers) {
    var why = SidelockException.of(status, trailers);
    // gRPC may call this from within one of the session's own steps.
    Background.TIMER.execute(() -> session.locked(() -> session.broke(this, why)));
  }

  private void open() {
    if (!isOpen) {
      isOpen = true;
      session.opened(this);
    }
  }
}
