package io.sidelock.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
 * `Unlock`, or a `Hold` stream that the sidecar renews.
 * Not getting the lock is an error, so a caller who forgets to check cannot run
 * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
 * `sidelock` and one of these reasons:
 * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
 * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
 *   gone. Stop the work. The metadata entry `cause` says why.
 * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
 * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
 *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
 * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
 *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
 * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
 *   within the sidecar's `--app-timeout`.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class LockServiceGrpc {

  private LockServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "sidelock.v1.LockService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.LockRequest,
      io.sidelock.v1.LockResponse> getLockMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Lock",
      requestType = io.sidelock.v1.LockRequest.class,
      responseType = io.sidelock.v1.LockResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.LockRequest,
      io.sidelock.v1.LockResponse> getLockMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.LockRequest, io.sidelock.v1.LockResponse> getLockMethod;
    if ((getLockMethod = LockServiceGrpc.getLockMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getLockMethod = LockServiceGrpc.getLockMethod) == null) {
          LockServiceGrpc.getLockMethod = getLockMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.LockRequest, io.sidelock.v1.LockResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Lock"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.LockRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.LockResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Lock"))
              .build();
        }
      }
    }
    return getLockMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.KeepAliveRequest,
      io.sidelock.v1.KeepAliveResponse> getKeepAliveMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "KeepAlive",
      requestType = io.sidelock.v1.KeepAliveRequest.class,
      responseType = io.sidelock.v1.KeepAliveResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.KeepAliveRequest,
      io.sidelock.v1.KeepAliveResponse> getKeepAliveMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.KeepAliveRequest, io.sidelock.v1.KeepAliveResponse> getKeepAliveMethod;
    if ((getKeepAliveMethod = LockServiceGrpc.getKeepAliveMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getKeepAliveMethod = LockServiceGrpc.getKeepAliveMethod) == null) {
          LockServiceGrpc.getKeepAliveMethod = getKeepAliveMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.KeepAliveRequest, io.sidelock.v1.KeepAliveResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "KeepAlive"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.KeepAliveRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.KeepAliveResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("KeepAlive"))
              .build();
        }
      }
    }
    return getKeepAliveMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.ExtendRequest,
      io.sidelock.v1.ExtendResponse> getExtendMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Extend",
      requestType = io.sidelock.v1.ExtendRequest.class,
      responseType = io.sidelock.v1.ExtendResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.ExtendRequest,
      io.sidelock.v1.ExtendResponse> getExtendMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.ExtendRequest, io.sidelock.v1.ExtendResponse> getExtendMethod;
    if ((getExtendMethod = LockServiceGrpc.getExtendMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getExtendMethod = LockServiceGrpc.getExtendMethod) == null) {
          LockServiceGrpc.getExtendMethod = getExtendMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.ExtendRequest, io.sidelock.v1.ExtendResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Extend"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ExtendRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ExtendResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Extend"))
              .build();
        }
      }
    }
    return getExtendMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.UnlockRequest,
      io.sidelock.v1.UnlockResponse> getUnlockMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Unlock",
      requestType = io.sidelock.v1.UnlockRequest.class,
      responseType = io.sidelock.v1.UnlockResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.UnlockRequest,
      io.sidelock.v1.UnlockResponse> getUnlockMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.UnlockRequest, io.sidelock.v1.UnlockResponse> getUnlockMethod;
    if ((getUnlockMethod = LockServiceGrpc.getUnlockMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getUnlockMethod = LockServiceGrpc.getUnlockMethod) == null) {
          LockServiceGrpc.getUnlockMethod = getUnlockMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.UnlockRequest, io.sidelock.v1.UnlockResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Unlock"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.UnlockRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.UnlockResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Unlock"))
              .build();
        }
      }
    }
    return getUnlockMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.HoldRequest,
      io.sidelock.v1.HoldResponse> getHoldMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Hold",
      requestType = io.sidelock.v1.HoldRequest.class,
      responseType = io.sidelock.v1.HoldResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.HoldRequest,
      io.sidelock.v1.HoldResponse> getHoldMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.HoldRequest, io.sidelock.v1.HoldResponse> getHoldMethod;
    if ((getHoldMethod = LockServiceGrpc.getHoldMethod) == null) {
      synchronized (LockServiceGrpc.class) {
        if ((getHoldMethod = LockServiceGrpc.getHoldMethod) == null) {
          LockServiceGrpc.getHoldMethod = getHoldMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.HoldRequest, io.sidelock.v1.HoldResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Hold"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.HoldRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.HoldResponse.getDefaultInstance()))
              .setSchemaDescriptor(new LockServiceMethodDescriptorSupplier("Hold"))
              .build();
        }
      }
    }
    return getHoldMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static LockServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceStub>() {
        @java.lang.Override
        public LockServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceStub(channel, callOptions);
        }
      };
    return LockServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static LockServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingV2Stub>() {
        @java.lang.Override
        public LockServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return LockServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static LockServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceBlockingStub>() {
        @java.lang.Override
        public LockServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceBlockingStub(channel, callOptions);
        }
      };
    return LockServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static LockServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<LockServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<LockServiceFutureStub>() {
        @java.lang.Override
        public LockServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new LockServiceFutureStub(channel, callOptions);
        }
      };
    return LockServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Waits for the lock. The hold lasts `ttl` from the grant or from the last
     * `KeepAlive`. Nothing else keeps it alive, so a stuck app loses it.
     * </pre>
     */
    default void lock(io.sidelock.v1.LockRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.LockResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getLockMethod(), responseObserver);
    }

    /**
     * <pre>
     * Renews a hold for its `ttl`. Safe to repeat. After a restart of the
     * sidecar, this makes the new process take the hold over.
     * </pre>
     */
    default void keepAlive(io.sidelock.v1.KeepAliveRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.KeepAliveResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getKeepAliveMethod(), responseObserver);
    }

    /**
     * <pre>
     * Gives a live hold new durations and renews it, and returns once etcd has
     * recorded them. They apply to every handle of a re-entered hold. `max_hold`
     * still ends it, and a candidate's handle is refused. Safe to repeat, though
     * `min_hold` then counts from the repeat.
     * </pre>
     */
    default void extend(io.sidelock.v1.ExtendRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ExtendResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getExtendMethod(), responseObserver);
    }

    /**
     * <pre>
     * Frees a hold, and returns once etcd has recorded that, or at once if the
     * hold is `unfair`. Safe to repeat. Stop the work first, and never renew the
     * handle afterwards, even if this call fails: the next in line may be granted
     * before it returns.
     * </pre>
     */
    default void unlock(io.sidelock.v1.UnlockRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.UnlockResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getUnlockMethod(), responseObserver);
    }

    /**
     * <pre>
     * Waits for the lock, then renews it while the call is open and sends each
     * new validity. The stream ends with OK after `Unlock` and with `LOCK_LOST`
     * on a loss. If it ends in any other way, the lock stays taken until the last
     * validity sent has passed, because the app may still be working.
     * </pre>
     */
    default void hold(io.sidelock.v1.HoldRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.HoldResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getHoldMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service LockService.
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public static abstract class LockServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return LockServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service LockService.
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public static final class LockServiceStub
      extends io.grpc.stub.AbstractAsyncStub<LockServiceStub> {
    private LockServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Waits for the lock. The hold lasts `ttl` from the grant or from the last
     * `KeepAlive`. Nothing else keeps it alive, so a stuck app loses it.
     * </pre>
     */
    public void lock(io.sidelock.v1.LockRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.LockResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getLockMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Renews a hold for its `ttl`. Safe to repeat. After a restart of the
     * sidecar, this makes the new process take the hold over.
     * </pre>
     */
    public void keepAlive(io.sidelock.v1.KeepAliveRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.KeepAliveResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getKeepAliveMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Gives a live hold new durations and renews it, and returns once etcd has
     * recorded them. They apply to every handle of a re-entered hold. `max_hold`
     * still ends it, and a candidate's handle is refused. Safe to repeat, though
     * `min_hold` then counts from the repeat.
     * </pre>
     */
    public void extend(io.sidelock.v1.ExtendRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ExtendResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getExtendMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Frees a hold, and returns once etcd has recorded that, or at once if the
     * hold is `unfair`. Safe to repeat. Stop the work first, and never renew the
     * handle afterwards, even if this call fails: the next in line may be granted
     * before it returns.
     * </pre>
     */
    public void unlock(io.sidelock.v1.UnlockRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.UnlockResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getUnlockMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Waits for the lock, then renews it while the call is open and sends each
     * new validity. The stream ends with OK after `Unlock` and with `LOCK_LOST`
     * on a loss. If it ends in any other way, the lock stays taken until the last
     * validity sent has passed, because the app may still be working.
     * </pre>
     */
    public void hold(io.sidelock.v1.HoldRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.HoldResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getHoldMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service LockService.
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public static final class LockServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<LockServiceBlockingV2Stub> {
    private LockServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Waits for the lock. The hold lasts `ttl` from the grant or from the last
     * `KeepAlive`. Nothing else keeps it alive, so a stuck app loses it.
     * </pre>
     */
    public io.sidelock.v1.LockResponse lock(io.sidelock.v1.LockRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getLockMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Renews a hold for its `ttl`. Safe to repeat. After a restart of the
     * sidecar, this makes the new process take the hold over.
     * </pre>
     */
    public io.sidelock.v1.KeepAliveResponse keepAlive(io.sidelock.v1.KeepAliveRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getKeepAliveMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Gives a live hold new durations and renews it, and returns once etcd has
     * recorded them. They apply to every handle of a re-entered hold. `max_hold`
     * still ends it, and a candidate's handle is refused. Safe to repeat, though
     * `min_hold` then counts from the repeat.
     * </pre>
     */
    public io.sidelock.v1.ExtendResponse extend(io.sidelock.v1.ExtendRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getExtendMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Frees a hold, and returns once etcd has recorded that, or at once if the
     * hold is `unfair`. Safe to repeat. Stop the work first, and never renew the
     * handle afterwards, even if this call fails: the next in line may be granted
     * before it returns.
     * </pre>
     */
    public io.sidelock.v1.UnlockResponse unlock(io.sidelock.v1.UnlockRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getUnlockMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Waits for the lock, then renews it while the call is open and sends each
     * new validity. The stream ends with OK after `Unlock` and with `LOCK_LOST`
     * on a loss. If it ends in any other way, the lock stays taken until the last
     * validity sent has passed, because the app may still be working.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.sidelock.v1.HoldResponse>
        hold(io.sidelock.v1.HoldRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getHoldMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service LockService.
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public static final class LockServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<LockServiceBlockingStub> {
    private LockServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Waits for the lock. The hold lasts `ttl` from the grant or from the last
     * `KeepAlive`. Nothing else keeps it alive, so a stuck app loses it.
     * </pre>
     */
    public io.sidelock.v1.LockResponse lock(io.sidelock.v1.LockRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getLockMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Renews a hold for its `ttl`. Safe to repeat. After a restart of the
     * sidecar, this makes the new process take the hold over.
     * </pre>
     */
    public io.sidelock.v1.KeepAliveResponse keepAlive(io.sidelock.v1.KeepAliveRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getKeepAliveMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Gives a live hold new durations and renews it, and returns once etcd has
     * recorded them. They apply to every handle of a re-entered hold. `max_hold`
     * still ends it, and a candidate's handle is refused. Safe to repeat, though
     * `min_hold` then counts from the repeat.
     * </pre>
     */
    public io.sidelock.v1.ExtendResponse extend(io.sidelock.v1.ExtendRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getExtendMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Frees a hold, and returns once etcd has recorded that, or at once if the
     * hold is `unfair`. Safe to repeat. Stop the work first, and never renew the
     * handle afterwards, even if this call fails: the next in line may be granted
     * before it returns.
     * </pre>
     */
    public io.sidelock.v1.UnlockResponse unlock(io.sidelock.v1.UnlockRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getUnlockMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Waits for the lock, then renews it while the call is open and sends each
     * new validity. The stream ends with OK after `Unlock` and with `LOCK_LOST`
     * on a loss. If it ends in any other way, the lock stays taken until the last
     * validity sent has passed, because the app may still be working.
     * </pre>
     */
    public java.util.Iterator<io.sidelock.v1.HoldResponse> hold(
        io.sidelock.v1.HoldRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getHoldMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service LockService.
   * <pre>
   * Fair, fenced locks. There are two ways to hold one: `Lock`, `KeepAlive` and
   * `Unlock`, or a `Hold` stream that the sidecar renews.
   * Not getting the lock is an error, so a caller who forgets to check cannot run
   * unlocked. Every error carries a `google.rpc.ErrorInfo` with the domain
   * `sidelock` and one of these reasons:
   * - ABORTED, `LOCK_BUSY`: `wait` ran out. The message names the holder.
   * - FAILED_PRECONDITION, `LOCK_LOST`: the hold or the place in the queue is
   *   gone. Stop the work. The metadata entry `cause` says why.
   * - UNAVAILABLE, `STORE_UNAVAILABLE` or `SHUTTING_DOWN`: retry.
   * - INVALID_ARGUMENT: the reason is the field at fault in capitals, such as
   *   `TTL` or `HANDLE`, or else `UNKNOWN_FIELD` or `MALFORMED_REQUEST`.
   * - RESOURCE_EXHAUSTED: the reason is the limit: `MAX_WAITERS`, `MAX_TICKETS`,
   *   `MAX_REENTRIES`, `MESSAGE_SIZE` or `STORE_QUOTA`.
   * - DEADLINE_EXCEEDED, `STALLED_REQUEST`: the request did not arrive whole
   *   within the sidecar's `--app-timeout`.
   * </pre>
   */
  public static final class LockServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<LockServiceFutureStub> {
    private LockServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected LockServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new LockServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Waits for the lock. The hold lasts `ttl` from the grant or from the last
     * `KeepAlive`. Nothing else keeps it alive, so a stuck app loses it.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.LockResponse> lock(
        io.sidelock.v1.LockRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getLockMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Renews a hold for its `ttl`. Safe to repeat. After a restart of the
     * sidecar, this makes the new process take the hold over.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.KeepAliveResponse> keepAlive(
        io.sidelock.v1.KeepAliveRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getKeepAliveMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Gives a live hold new durations and renews it, and returns once etcd has
     * recorded them. They apply to every handle of a re-entered hold. `max_hold`
     * still ends it, and a candidate's handle is refused. Safe to repeat, though
     * `min_hold` then counts from the repeat.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.ExtendResponse> extend(
        io.sidelock.v1.ExtendRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getExtendMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Frees a hold, and returns once etcd has recorded that, or at once if the
     * hold is `unfair`. Safe to repeat. Stop the work first, and never renew the
     * handle afterwards, even if this call fails: the next in line may be granted
     * before it returns.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.UnlockResponse> unlock(
        io.sidelock.v1.UnlockRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getUnlockMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_LOCK = 0;
  private static final int METHODID_KEEP_ALIVE = 1;
  private static final int METHODID_EXTEND = 2;
  private static final int METHODID_UNLOCK = 3;
  private static final int METHODID_HOLD = 4;

  private static final class MethodHandlers<Req, Resp> implements
      io.grpc.stub.ServerCalls.UnaryMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ServerStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.ClientStreamingMethod<Req, Resp>,
      io.grpc.stub.ServerCalls.BidiStreamingMethod<Req, Resp> {
    private final AsyncService serviceImpl;
    private final int methodId;

    MethodHandlers(AsyncService serviceImpl, int methodId) {
      this.serviceImpl = serviceImpl;
      this.methodId = methodId;
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public void invoke(Req request, io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        case METHODID_LOCK:
          serviceImpl.lock((io.sidelock.v1.LockRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.LockResponse>) responseObserver);
          break;
        case METHODID_KEEP_ALIVE:
          serviceImpl.keepAlive((io.sidelock.v1.KeepAliveRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.KeepAliveResponse>) responseObserver);
          break;
        case METHODID_EXTEND:
          serviceImpl.extend((io.sidelock.v1.ExtendRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.ExtendResponse>) responseObserver);
          break;
        case METHODID_UNLOCK:
          serviceImpl.unlock((io.sidelock.v1.UnlockRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.UnlockResponse>) responseObserver);
          break;
        case METHODID_HOLD:
          serviceImpl.hold((io.sidelock.v1.HoldRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.HoldResponse>) responseObserver);
          break;
        default:
          throw new AssertionError();
      }
    }

    @java.lang.Override
    @java.lang.SuppressWarnings("unchecked")
    public io.grpc.stub.StreamObserver<Req> invoke(
        io.grpc.stub.StreamObserver<Resp> responseObserver) {
      switch (methodId) {
        default:
          throw new AssertionError();
      }
    }
  }

  public static final io.grpc.ServerServiceDefinition bindService(AsyncService service) {
    return io.grpc.ServerServiceDefinition.builder(getServiceDescriptor())
        .addMethod(
          getLockMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.LockRequest,
              io.sidelock.v1.LockResponse>(
                service, METHODID_LOCK)))
        .addMethod(
          getKeepAliveMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.KeepAliveRequest,
              io.sidelock.v1.KeepAliveResponse>(
                service, METHODID_KEEP_ALIVE)))
        .addMethod(
          getExtendMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.ExtendRequest,
              io.sidelock.v1.ExtendResponse>(
                service, METHODID_EXTEND)))
        .addMethod(
          getUnlockMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.UnlockRequest,
              io.sidelock.v1.UnlockResponse>(
                service, METHODID_UNLOCK)))
        .addMethod(
          getHoldMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.sidelock.v1.HoldRequest,
              io.sidelock.v1.HoldResponse>(
                service, METHODID_HOLD)))
        .build();
  }

  private static abstract class LockServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    LockServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return io.sidelock.v1.Lock.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("LockService");
    }
  }

  private static final class LockServiceFileDescriptorSupplier
      extends LockServiceBaseDescriptorSupplier {
    LockServiceFileDescriptorSupplier() {}
  }

  private static final class LockServiceMethodDescriptorSupplier
      extends LockServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    LockServiceMethodDescriptorSupplier(java.lang.String methodName) {
      this.methodName = methodName;
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.MethodDescriptor getMethodDescriptor() {
      return getServiceDescriptor().findMethodByName(methodName);
    }
  }

  private static volatile io.grpc.ServiceDescriptor serviceDescriptor;

  public static io.grpc.ServiceDescriptor getServiceDescriptor() {
    io.grpc.ServiceDescriptor result = serviceDescriptor;
    if (result == null) {
      synchronized (LockServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new LockServiceFileDescriptorSupplier())
              .addMethod(getLockMethod())
              .addMethod(getKeepAliveMethod())
              .addMethod(getExtendMethod())
              .addMethod(getUnlockMethod())
              .addMethod(getHoldMethod())
              .build();
        }
      }
    }
    return result;
  }
}
