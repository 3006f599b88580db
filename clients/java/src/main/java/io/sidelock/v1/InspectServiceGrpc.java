package io.sidelock.v1;

import static io.grpc.MethodDescriptor.generateFullMethodName;

/**
 * <pre>
 * For operators: who holds what, across all sidecars that share this one's etcd
 * and prefix. Errors are those of `LockService`. Names and notes may come from
 * other etcd clients, so escape them before you print them.
 * </pre>
 */
@io.grpc.stub.annotations.GrpcGenerated
public final class InspectServiceGrpc {

  private InspectServiceGrpc() {}

  public static final java.lang.String SERVICE_NAME = "sidelock.v1.InspectService";

  // Static method descriptors that strictly reflect the proto.
  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.ListLocksRequest,
      io.sidelock.v1.ListLocksResponse> getListLocksMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "ListLocks",
      requestType = io.sidelock.v1.ListLocksRequest.class,
      responseType = io.sidelock.v1.ListLocksResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.ListLocksRequest,
      io.sidelock.v1.ListLocksResponse> getListLocksMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.ListLocksRequest, io.sidelock.v1.ListLocksResponse> getListLocksMethod;
    if ((getListLocksMethod = InspectServiceGrpc.getListLocksMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getListLocksMethod = InspectServiceGrpc.getListLocksMethod) == null) {
          InspectServiceGrpc.getListLocksMethod = getListLocksMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.ListLocksRequest, io.sidelock.v1.ListLocksResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "ListLocks"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ListLocksRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ListLocksResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("ListLocks"))
              .build();
        }
      }
    }
    return getListLocksMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.GetQueueRequest,
      io.sidelock.v1.GetQueueResponse> getGetQueueMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "GetQueue",
      requestType = io.sidelock.v1.GetQueueRequest.class,
      responseType = io.sidelock.v1.GetQueueResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.GetQueueRequest,
      io.sidelock.v1.GetQueueResponse> getGetQueueMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.GetQueueRequest, io.sidelock.v1.GetQueueResponse> getGetQueueMethod;
    if ((getGetQueueMethod = InspectServiceGrpc.getGetQueueMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getGetQueueMethod = InspectServiceGrpc.getGetQueueMethod) == null) {
          InspectServiceGrpc.getGetQueueMethod = getGetQueueMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.GetQueueRequest, io.sidelock.v1.GetQueueResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "GetQueue"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.GetQueueRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.GetQueueResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("GetQueue"))
              .build();
        }
      }
    }
    return getGetQueueMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.WatchQueueRequest,
      io.sidelock.v1.WatchQueueResponse> getWatchQueueMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "WatchQueue",
      requestType = io.sidelock.v1.WatchQueueRequest.class,
      responseType = io.sidelock.v1.WatchQueueResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.WatchQueueRequest,
      io.sidelock.v1.WatchQueueResponse> getWatchQueueMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.WatchQueueRequest, io.sidelock.v1.WatchQueueResponse> getWatchQueueMethod;
    if ((getWatchQueueMethod = InspectServiceGrpc.getWatchQueueMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getWatchQueueMethod = InspectServiceGrpc.getWatchQueueMethod) == null) {
          InspectServiceGrpc.getWatchQueueMethod = getWatchQueueMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.WatchQueueRequest, io.sidelock.v1.WatchQueueResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "WatchQueue"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.WatchQueueRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.WatchQueueResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("WatchQueue"))
              .build();
        }
      }
    }
    return getWatchQueueMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.WatchTicketsRequest,
      io.sidelock.v1.WatchTicketsResponse> getWatchTicketsMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "WatchTickets",
      requestType = io.sidelock.v1.WatchTicketsRequest.class,
      responseType = io.sidelock.v1.WatchTicketsResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.WatchTicketsRequest,
      io.sidelock.v1.WatchTicketsResponse> getWatchTicketsMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.WatchTicketsRequest, io.sidelock.v1.WatchTicketsResponse> getWatchTicketsMethod;
    if ((getWatchTicketsMethod = InspectServiceGrpc.getWatchTicketsMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getWatchTicketsMethod = InspectServiceGrpc.getWatchTicketsMethod) == null) {
          InspectServiceGrpc.getWatchTicketsMethod = getWatchTicketsMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.WatchTicketsRequest, io.sidelock.v1.WatchTicketsResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.SERVER_STREAMING)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "WatchTickets"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.WatchTicketsRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.WatchTicketsResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("WatchTickets"))
              .build();
        }
      }
    }
    return getWatchTicketsMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.FindDeadlocksRequest,
      io.sidelock.v1.FindDeadlocksResponse> getFindDeadlocksMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "FindDeadlocks",
      requestType = io.sidelock.v1.FindDeadlocksRequest.class,
      responseType = io.sidelock.v1.FindDeadlocksResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.FindDeadlocksRequest,
      io.sidelock.v1.FindDeadlocksResponse> getFindDeadlocksMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.FindDeadlocksRequest, io.sidelock.v1.FindDeadlocksResponse> getFindDeadlocksMethod;
    if ((getFindDeadlocksMethod = InspectServiceGrpc.getFindDeadlocksMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getFindDeadlocksMethod = InspectServiceGrpc.getFindDeadlocksMethod) == null) {
          InspectServiceGrpc.getFindDeadlocksMethod = getFindDeadlocksMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.FindDeadlocksRequest, io.sidelock.v1.FindDeadlocksResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "FindDeadlocks"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.FindDeadlocksRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.FindDeadlocksResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("FindDeadlocks"))
              .build();
        }
      }
    }
    return getFindDeadlocksMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.CheckTokenRequest,
      io.sidelock.v1.CheckTokenResponse> getCheckTokenMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "CheckToken",
      requestType = io.sidelock.v1.CheckTokenRequest.class,
      responseType = io.sidelock.v1.CheckTokenResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.CheckTokenRequest,
      io.sidelock.v1.CheckTokenResponse> getCheckTokenMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.CheckTokenRequest, io.sidelock.v1.CheckTokenResponse> getCheckTokenMethod;
    if ((getCheckTokenMethod = InspectServiceGrpc.getCheckTokenMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getCheckTokenMethod = InspectServiceGrpc.getCheckTokenMethod) == null) {
          InspectServiceGrpc.getCheckTokenMethod = getCheckTokenMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.CheckTokenRequest, io.sidelock.v1.CheckTokenResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "CheckToken"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.CheckTokenRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.CheckTokenResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("CheckToken"))
              .build();
        }
      }
    }
    return getCheckTokenMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.ReleaseRequest,
      io.sidelock.v1.ReleaseResponse> getReleaseMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Release",
      requestType = io.sidelock.v1.ReleaseRequest.class,
      responseType = io.sidelock.v1.ReleaseResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.ReleaseRequest,
      io.sidelock.v1.ReleaseResponse> getReleaseMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.ReleaseRequest, io.sidelock.v1.ReleaseResponse> getReleaseMethod;
    if ((getReleaseMethod = InspectServiceGrpc.getReleaseMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getReleaseMethod = InspectServiceGrpc.getReleaseMethod) == null) {
          InspectServiceGrpc.getReleaseMethod = getReleaseMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.ReleaseRequest, io.sidelock.v1.ReleaseResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Release"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ReleaseRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.ReleaseResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("Release"))
              .build();
        }
      }
    }
    return getReleaseMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.RecallRequest,
      io.sidelock.v1.RecallResponse> getRecallMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Recall",
      requestType = io.sidelock.v1.RecallRequest.class,
      responseType = io.sidelock.v1.RecallResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.RecallRequest,
      io.sidelock.v1.RecallResponse> getRecallMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.RecallRequest, io.sidelock.v1.RecallResponse> getRecallMethod;
    if ((getRecallMethod = InspectServiceGrpc.getRecallMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getRecallMethod = InspectServiceGrpc.getRecallMethod) == null) {
          InspectServiceGrpc.getRecallMethod = getRecallMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.RecallRequest, io.sidelock.v1.RecallResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Recall"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.RecallRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.RecallResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("Recall"))
              .build();
        }
      }
    }
    return getRecallMethod;
  }

  private static volatile io.grpc.MethodDescriptor<io.sidelock.v1.DiagnoseRequest,
      io.sidelock.v1.DiagnoseResponse> getDiagnoseMethod;

  @io.grpc.stub.annotations.RpcMethod(
      fullMethodName = SERVICE_NAME + '/' + "Diagnose",
      requestType = io.sidelock.v1.DiagnoseRequest.class,
      responseType = io.sidelock.v1.DiagnoseResponse.class,
      methodType = io.grpc.MethodDescriptor.MethodType.UNARY)
  public static io.grpc.MethodDescriptor<io.sidelock.v1.DiagnoseRequest,
      io.sidelock.v1.DiagnoseResponse> getDiagnoseMethod() {
    io.grpc.MethodDescriptor<io.sidelock.v1.DiagnoseRequest, io.sidelock.v1.DiagnoseResponse> getDiagnoseMethod;
    if ((getDiagnoseMethod = InspectServiceGrpc.getDiagnoseMethod) == null) {
      synchronized (InspectServiceGrpc.class) {
        if ((getDiagnoseMethod = InspectServiceGrpc.getDiagnoseMethod) == null) {
          InspectServiceGrpc.getDiagnoseMethod = getDiagnoseMethod =
              io.grpc.MethodDescriptor.<io.sidelock.v1.DiagnoseRequest, io.sidelock.v1.DiagnoseResponse>newBuilder()
              .setType(io.grpc.MethodDescriptor.MethodType.UNARY)
              .setFullMethodName(generateFullMethodName(SERVICE_NAME, "Diagnose"))
              .setSampledToLocalTracing(true)
              .setRequestMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.DiagnoseRequest.getDefaultInstance()))
              .setResponseMarshaller(io.grpc.protobuf.ProtoUtils.marshaller(
                  io.sidelock.v1.DiagnoseResponse.getDefaultInstance()))
              .setSchemaDescriptor(new InspectServiceMethodDescriptorSupplier("Diagnose"))
              .build();
        }
      }
    }
    return getDiagnoseMethod;
  }

  /**
   * Creates a new async stub that supports all call types for the service
   */
  public static InspectServiceStub newStub(io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<InspectServiceStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<InspectServiceStub>() {
        @java.lang.Override
        public InspectServiceStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new InspectServiceStub(channel, callOptions);
        }
      };
    return InspectServiceStub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports all types of calls on the service
   */
  public static InspectServiceBlockingV2Stub newBlockingV2Stub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<InspectServiceBlockingV2Stub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<InspectServiceBlockingV2Stub>() {
        @java.lang.Override
        public InspectServiceBlockingV2Stub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new InspectServiceBlockingV2Stub(channel, callOptions);
        }
      };
    return InspectServiceBlockingV2Stub.newStub(factory, channel);
  }

  /**
   * Creates a new blocking-style stub that supports unary and streaming output calls on the service
   */
  public static InspectServiceBlockingStub newBlockingStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<InspectServiceBlockingStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<InspectServiceBlockingStub>() {
        @java.lang.Override
        public InspectServiceBlockingStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new InspectServiceBlockingStub(channel, callOptions);
        }
      };
    return InspectServiceBlockingStub.newStub(factory, channel);
  }

  /**
   * Creates a new ListenableFuture-style stub that supports unary calls on the service
   */
  public static InspectServiceFutureStub newFutureStub(
      io.grpc.Channel channel) {
    io.grpc.stub.AbstractStub.StubFactory<InspectServiceFutureStub> factory =
      new io.grpc.stub.AbstractStub.StubFactory<InspectServiceFutureStub>() {
        @java.lang.Override
        public InspectServiceFutureStub newStub(io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
          return new InspectServiceFutureStub(channel, callOptions);
        }
      };
    return InspectServiceFutureStub.newStub(factory, channel);
  }

  /**
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public interface AsyncService {

    /**
     * <pre>
     * Lists the locks that are held, a page at a time.
     * </pre>
     */
    default void listLocks(io.sidelock.v1.ListLocksRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ListLocksResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getListLocksMethod(), responseObserver);
    }

    /**
     * <pre>
     * Reads the queue of one lock.
     * </pre>
     */
    default void getQueue(io.sidelock.v1.GetQueueRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.GetQueueResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getGetQueueMethod(), responseObserver);
    }

    /**
     * <pre>
     * Sends the queue of one lock at once, then whenever it changes. Shares
     * the limit `MAX_FOLLOWERS` with `Observe`.
     * </pre>
     */
    default void watchQueue(io.sidelock.v1.WatchQueueRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.WatchQueueResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getWatchQueueMethod(), responseObserver);
    }

    /**
     * <pre>
     * Sends every ticket under a prefix, then every change, however short-lived.
     * A message comes at least once a second. At most 8 calls can be open.
     * </pre>
     */
    default void watchTickets(io.sidelock.v1.WatchTicketsRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.WatchTicketsResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getWatchTicketsMethod(), responseObserver);
    }

    /**
     * <pre>
     * Finds owners who wait for each other in a cycle, and confirms each cycle
     * with a second read. It changes nothing.
     * </pre>
     */
    default void findDeadlocks(io.sidelock.v1.FindDeadlocksRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.FindDeadlocksResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getFindDeadlocksMethod(), responseObserver);
    }

    /**
     * <pre>
     * Says whether a token holds a lock now. The hold can end right after the
     * answer, so this narrows the window for a stale write and cannot close it.
     * Only the sidecar that granted an `unfair` hold knows its token. While its
     * ticket lasts, any other fails with INVALID_ARGUMENT and `UNFAIR_TOKEN`, here
     * and in `Release` and `Recall`.
     * </pre>
     */
    default void checkToken(io.sidelock.v1.CheckTokenRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.CheckTokenResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getCheckTokenMethod(), responseObserver);
    }

    /**
     * <pre>
     * Removes exactly one ticket, whose call ends with `LOCK_LOST`. Its successor
     * may start before that holder has stopped. Fails with PERMISSION_DENIED and
     * the reason `RELEASE_DISABLED` unless the sidecar has `--allow-release`.
     * </pre>
     */
    default void release(io.sidelock.v1.ReleaseRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ReleaseResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getReleaseMethod(), responseObserver);
    }

    /**
     * <pre>
     * Asks a ticket's own sidecar to end it, and returns at once. A holder gets
     * `LOCK_LOST` with the cause `recalled`, and the name is freed when it has
     * unlocked or its validity has passed. Needs `--allow-release`. Fails with
     * FAILED_PRECONDITION and `NOT_RECALLABLE` unless the ticket is `recallable`.
     * </pre>
     */
    default void recall(io.sidelock.v1.RecallRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.RecallResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getRecallMethod(), responseObserver);
    }

    /**
     * <pre>
     * Checks the sidecar and each etcd member.
     * </pre>
     */
    default void diagnose(io.sidelock.v1.DiagnoseRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.DiagnoseResponse> responseObserver) {
      io.grpc.stub.ServerCalls.asyncUnimplementedUnaryCall(getDiagnoseMethod(), responseObserver);
    }
  }

  /**
   * Base class for the server implementation of the service InspectService.
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public static abstract class InspectServiceImplBase
      implements io.grpc.BindableService, AsyncService {

    @java.lang.Override public final io.grpc.ServerServiceDefinition bindService() {
      return InspectServiceGrpc.bindService(this);
    }
  }

  /**
   * A stub to allow clients to do asynchronous rpc calls to service InspectService.
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public static final class InspectServiceStub
      extends io.grpc.stub.AbstractAsyncStub<InspectServiceStub> {
    private InspectServiceStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected InspectServiceStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new InspectServiceStub(channel, callOptions);
    }

    /**
     * <pre>
     * Lists the locks that are held, a page at a time.
     * </pre>
     */
    public void listLocks(io.sidelock.v1.ListLocksRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ListLocksResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getListLocksMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Reads the queue of one lock.
     * </pre>
     */
    public void getQueue(io.sidelock.v1.GetQueueRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.GetQueueResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getGetQueueMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Sends the queue of one lock at once, then whenever it changes. Shares
     * the limit `MAX_FOLLOWERS` with `Observe`.
     * </pre>
     */
    public void watchQueue(io.sidelock.v1.WatchQueueRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.WatchQueueResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getWatchQueueMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Sends every ticket under a prefix, then every change, however short-lived.
     * A message comes at least once a second. At most 8 calls can be open.
     * </pre>
     */
    public void watchTickets(io.sidelock.v1.WatchTicketsRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.WatchTicketsResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncServerStreamingCall(
          getChannel().newCall(getWatchTicketsMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Finds owners who wait for each other in a cycle, and confirms each cycle
     * with a second read. It changes nothing.
     * </pre>
     */
    public void findDeadlocks(io.sidelock.v1.FindDeadlocksRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.FindDeadlocksResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getFindDeadlocksMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Says whether a token holds a lock now. The hold can end right after the
     * answer, so this narrows the window for a stale write and cannot close it.
     * Only the sidecar that granted an `unfair` hold knows its token. While its
     * ticket lasts, any other fails with INVALID_ARGUMENT and `UNFAIR_TOKEN`, here
     * and in `Release` and `Recall`.
     * </pre>
     */
    public void checkToken(io.sidelock.v1.CheckTokenRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.CheckTokenResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getCheckTokenMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Removes exactly one ticket, whose call ends with `LOCK_LOST`. Its successor
     * may start before that holder has stopped. Fails with PERMISSION_DENIED and
     * the reason `RELEASE_DISABLED` unless the sidecar has `--allow-release`.
     * </pre>
     */
    public void release(io.sidelock.v1.ReleaseRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.ReleaseResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getReleaseMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Asks a ticket's own sidecar to end it, and returns at once. A holder gets
     * `LOCK_LOST` with the cause `recalled`, and the name is freed when it has
     * unlocked or its validity has passed. Needs `--allow-release`. Fails with
     * FAILED_PRECONDITION and `NOT_RECALLABLE` unless the ticket is `recallable`.
     * </pre>
     */
    public void recall(io.sidelock.v1.RecallRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.RecallResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getRecallMethod(), getCallOptions()), request, responseObserver);
    }

    /**
     * <pre>
     * Checks the sidecar and each etcd member.
     * </pre>
     */
    public void diagnose(io.sidelock.v1.DiagnoseRequest request,
        io.grpc.stub.StreamObserver<io.sidelock.v1.DiagnoseResponse> responseObserver) {
      io.grpc.stub.ClientCalls.asyncUnaryCall(
          getChannel().newCall(getDiagnoseMethod(), getCallOptions()), request, responseObserver);
    }
  }

  /**
   * A stub to allow clients to do synchronous rpc calls to service InspectService.
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public static final class InspectServiceBlockingV2Stub
      extends io.grpc.stub.AbstractBlockingStub<InspectServiceBlockingV2Stub> {
    private InspectServiceBlockingV2Stub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected InspectServiceBlockingV2Stub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new InspectServiceBlockingV2Stub(channel, callOptions);
    }

    /**
     * <pre>
     * Lists the locks that are held, a page at a time.
     * </pre>
     */
    public io.sidelock.v1.ListLocksResponse listLocks(io.sidelock.v1.ListLocksRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getListLocksMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Reads the queue of one lock.
     * </pre>
     */
    public io.sidelock.v1.GetQueueResponse getQueue(io.sidelock.v1.GetQueueRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getGetQueueMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends the queue of one lock at once, then whenever it changes. Shares
     * the limit `MAX_FOLLOWERS` with `Observe`.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.sidelock.v1.WatchQueueResponse>
        watchQueue(io.sidelock.v1.WatchQueueRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getWatchQueueMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends every ticket under a prefix, then every change, however short-lived.
     * A message comes at least once a second. At most 8 calls can be open.
     * </pre>
     */
    @io.grpc.ExperimentalApi("https://github.com/grpc/grpc-java/issues/10918")
    public io.grpc.stub.BlockingClientCall<?, io.sidelock.v1.WatchTicketsResponse>
        watchTickets(io.sidelock.v1.WatchTicketsRequest request) {
      return io.grpc.stub.ClientCalls.blockingV2ServerStreamingCall(
          getChannel(), getWatchTicketsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Finds owners who wait for each other in a cycle, and confirms each cycle
     * with a second read. It changes nothing.
     * </pre>
     */
    public io.sidelock.v1.FindDeadlocksResponse findDeadlocks(io.sidelock.v1.FindDeadlocksRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getFindDeadlocksMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether a token holds a lock now. The hold can end right after the
     * answer, so this narrows the window for a stale write and cannot close it.
     * Only the sidecar that granted an `unfair` hold knows its token. While its
     * ticket lasts, any other fails with INVALID_ARGUMENT and `UNFAIR_TOKEN`, here
     * and in `Release` and `Recall`.
     * </pre>
     */
    public io.sidelock.v1.CheckTokenResponse checkToken(io.sidelock.v1.CheckTokenRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getCheckTokenMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes exactly one ticket, whose call ends with `LOCK_LOST`. Its successor
     * may start before that holder has stopped. Fails with PERMISSION_DENIED and
     * the reason `RELEASE_DISABLED` unless the sidecar has `--allow-release`.
     * </pre>
     */
    public io.sidelock.v1.ReleaseResponse release(io.sidelock.v1.ReleaseRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getReleaseMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks a ticket's own sidecar to end it, and returns at once. A holder gets
     * `LOCK_LOST` with the cause `recalled`, and the name is freed when it has
     * unlocked or its validity has passed. Needs `--allow-release`. Fails with
     * FAILED_PRECONDITION and `NOT_RECALLABLE` unless the ticket is `recallable`.
     * </pre>
     */
    public io.sidelock.v1.RecallResponse recall(io.sidelock.v1.RecallRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getRecallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Checks the sidecar and each etcd member.
     * </pre>
     */
    public io.sidelock.v1.DiagnoseResponse diagnose(io.sidelock.v1.DiagnoseRequest request) throws io.grpc.StatusException {
      return io.grpc.stub.ClientCalls.blockingV2UnaryCall(
          getChannel(), getDiagnoseMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do limited synchronous rpc calls to service InspectService.
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public static final class InspectServiceBlockingStub
      extends io.grpc.stub.AbstractBlockingStub<InspectServiceBlockingStub> {
    private InspectServiceBlockingStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected InspectServiceBlockingStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new InspectServiceBlockingStub(channel, callOptions);
    }

    /**
     * <pre>
     * Lists the locks that are held, a page at a time.
     * </pre>
     */
    public io.sidelock.v1.ListLocksResponse listLocks(io.sidelock.v1.ListLocksRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getListLocksMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Reads the queue of one lock.
     * </pre>
     */
    public io.sidelock.v1.GetQueueResponse getQueue(io.sidelock.v1.GetQueueRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getGetQueueMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends the queue of one lock at once, then whenever it changes. Shares
     * the limit `MAX_FOLLOWERS` with `Observe`.
     * </pre>
     */
    public java.util.Iterator<io.sidelock.v1.WatchQueueResponse> watchQueue(
        io.sidelock.v1.WatchQueueRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getWatchQueueMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Sends every ticket under a prefix, then every change, however short-lived.
     * A message comes at least once a second. At most 8 calls can be open.
     * </pre>
     */
    public java.util.Iterator<io.sidelock.v1.WatchTicketsResponse> watchTickets(
        io.sidelock.v1.WatchTicketsRequest request) {
      return io.grpc.stub.ClientCalls.blockingServerStreamingCall(
          getChannel(), getWatchTicketsMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Finds owners who wait for each other in a cycle, and confirms each cycle
     * with a second read. It changes nothing.
     * </pre>
     */
    public io.sidelock.v1.FindDeadlocksResponse findDeadlocks(io.sidelock.v1.FindDeadlocksRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getFindDeadlocksMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Says whether a token holds a lock now. The hold can end right after the
     * answer, so this narrows the window for a stale write and cannot close it.
     * Only the sidecar that granted an `unfair` hold knows its token. While its
     * ticket lasts, any other fails with INVALID_ARGUMENT and `UNFAIR_TOKEN`, here
     * and in `Release` and `Recall`.
     * </pre>
     */
    public io.sidelock.v1.CheckTokenResponse checkToken(io.sidelock.v1.CheckTokenRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getCheckTokenMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Removes exactly one ticket, whose call ends with `LOCK_LOST`. Its successor
     * may start before that holder has stopped. Fails with PERMISSION_DENIED and
     * the reason `RELEASE_DISABLED` unless the sidecar has `--allow-release`.
     * </pre>
     */
    public io.sidelock.v1.ReleaseResponse release(io.sidelock.v1.ReleaseRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getReleaseMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Asks a ticket's own sidecar to end it, and returns at once. A holder gets
     * `LOCK_LOST` with the cause `recalled`, and the name is freed when it has
     * unlocked or its validity has passed. Needs `--allow-release`. Fails with
     * FAILED_PRECONDITION and `NOT_RECALLABLE` unless the ticket is `recallable`.
     * </pre>
     */
    public io.sidelock.v1.RecallResponse recall(io.sidelock.v1.RecallRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getRecallMethod(), getCallOptions(), request);
    }

    /**
     * <pre>
     * Checks the sidecar and each etcd member.
     * </pre>
     */
    public io.sidelock.v1.DiagnoseResponse diagnose(io.sidelock.v1.DiagnoseRequest request) {
      return io.grpc.stub.ClientCalls.blockingUnaryCall(
          getChannel(), getDiagnoseMethod(), getCallOptions(), request);
    }
  }

  /**
   * A stub to allow clients to do ListenableFuture-style rpc calls to service InspectService.
   * <pre>
   * For operators: who holds what, across all sidecars that share this one's etcd
   * and prefix. Errors are those of `LockService`. Names and notes may come from
   * other etcd clients, so escape them before you print them.
   * </pre>
   */
  public static final class InspectServiceFutureStub
      extends io.grpc.stub.AbstractFutureStub<InspectServiceFutureStub> {
    private InspectServiceFutureStub(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      super(channel, callOptions);
    }

    @java.lang.Override
    protected InspectServiceFutureStub build(
        io.grpc.Channel channel, io.grpc.CallOptions callOptions) {
      return new InspectServiceFutureStub(channel, callOptions);
    }

    /**
     * <pre>
     * Lists the locks that are held, a page at a time.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.ListLocksResponse> listLocks(
        io.sidelock.v1.ListLocksRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getListLocksMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Reads the queue of one lock.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.GetQueueResponse> getQueue(
        io.sidelock.v1.GetQueueRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getGetQueueMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Finds owners who wait for each other in a cycle, and confirms each cycle
     * with a second read. It changes nothing.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.FindDeadlocksResponse> findDeadlocks(
        io.sidelock.v1.FindDeadlocksRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getFindDeadlocksMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Says whether a token holds a lock now. The hold can end right after the
     * answer, so this narrows the window for a stale write and cannot close it.
     * Only the sidecar that granted an `unfair` hold knows its token. While its
     * ticket lasts, any other fails with INVALID_ARGUMENT and `UNFAIR_TOKEN`, here
     * and in `Release` and `Recall`.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.CheckTokenResponse> checkToken(
        io.sidelock.v1.CheckTokenRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getCheckTokenMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Removes exactly one ticket, whose call ends with `LOCK_LOST`. Its successor
     * may start before that holder has stopped. Fails with PERMISSION_DENIED and
     * the reason `RELEASE_DISABLED` unless the sidecar has `--allow-release`.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.ReleaseResponse> release(
        io.sidelock.v1.ReleaseRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getReleaseMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Asks a ticket's own sidecar to end it, and returns at once. A holder gets
     * `LOCK_LOST` with the cause `recalled`, and the name is freed when it has
     * unlocked or its validity has passed. Needs `--allow-release`. Fails with
     * FAILED_PRECONDITION and `NOT_RECALLABLE` unless the ticket is `recallable`.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.RecallResponse> recall(
        io.sidelock.v1.RecallRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getRecallMethod(), getCallOptions()), request);
    }

    /**
     * <pre>
     * Checks the sidecar and each etcd member.
     * </pre>
     */
    public com.google.common.util.concurrent.ListenableFuture<io.sidelock.v1.DiagnoseResponse> diagnose(
        io.sidelock.v1.DiagnoseRequest request) {
      return io.grpc.stub.ClientCalls.futureUnaryCall(
          getChannel().newCall(getDiagnoseMethod(), getCallOptions()), request);
    }
  }

  private static final int METHODID_LIST_LOCKS = 0;
  private static final int METHODID_GET_QUEUE = 1;
  private static final int METHODID_WATCH_QUEUE = 2;
  private static final int METHODID_WATCH_TICKETS = 3;
  private static final int METHODID_FIND_DEADLOCKS = 4;
  private static final int METHODID_CHECK_TOKEN = 5;
  private static final int METHODID_RELEASE = 6;
  private static final int METHODID_RECALL = 7;
  private static final int METHODID_DIAGNOSE = 8;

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
        case METHODID_LIST_LOCKS:
          serviceImpl.listLocks((io.sidelock.v1.ListLocksRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.ListLocksResponse>) responseObserver);
          break;
        case METHODID_GET_QUEUE:
          serviceImpl.getQueue((io.sidelock.v1.GetQueueRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.GetQueueResponse>) responseObserver);
          break;
        case METHODID_WATCH_QUEUE:
          serviceImpl.watchQueue((io.sidelock.v1.WatchQueueRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.WatchQueueResponse>) responseObserver);
          break;
        case METHODID_WATCH_TICKETS:
          serviceImpl.watchTickets((io.sidelock.v1.WatchTicketsRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.WatchTicketsResponse>) responseObserver);
          break;
        case METHODID_FIND_DEADLOCKS:
          serviceImpl.findDeadlocks((io.sidelock.v1.FindDeadlocksRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.FindDeadlocksResponse>) responseObserver);
          break;
        case METHODID_CHECK_TOKEN:
          serviceImpl.checkToken((io.sidelock.v1.CheckTokenRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.CheckTokenResponse>) responseObserver);
          break;
        case METHODID_RELEASE:
          serviceImpl.release((io.sidelock.v1.ReleaseRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.ReleaseResponse>) responseObserver);
          break;
        case METHODID_RECALL:
          serviceImpl.recall((io.sidelock.v1.RecallRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.RecallResponse>) responseObserver);
          break;
        case METHODID_DIAGNOSE:
          serviceImpl.diagnose((io.sidelock.v1.DiagnoseRequest) request,
              (io.grpc.stub.StreamObserver<io.sidelock.v1.DiagnoseResponse>) responseObserver);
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
          getListLocksMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.ListLocksRequest,
              io.sidelock.v1.ListLocksResponse>(
                service, METHODID_LIST_LOCKS)))
        .addMethod(
          getGetQueueMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.GetQueueRequest,
              io.sidelock.v1.GetQueueResponse>(
                service, METHODID_GET_QUEUE)))
        .addMethod(
          getWatchQueueMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.sidelock.v1.WatchQueueRequest,
              io.sidelock.v1.WatchQueueResponse>(
                service, METHODID_WATCH_QUEUE)))
        .addMethod(
          getWatchTicketsMethod(),
          io.grpc.stub.ServerCalls.asyncServerStreamingCall(
            new MethodHandlers<
              io.sidelock.v1.WatchTicketsRequest,
              io.sidelock.v1.WatchTicketsResponse>(
                service, METHODID_WATCH_TICKETS)))
        .addMethod(
          getFindDeadlocksMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.FindDeadlocksRequest,
              io.sidelock.v1.FindDeadlocksResponse>(
                service, METHODID_FIND_DEADLOCKS)))
        .addMethod(
          getCheckTokenMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.CheckTokenRequest,
              io.sidelock.v1.CheckTokenResponse>(
                service, METHODID_CHECK_TOKEN)))
        .addMethod(
          getReleaseMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.ReleaseRequest,
              io.sidelock.v1.ReleaseResponse>(
                service, METHODID_RELEASE)))
        .addMethod(
          getRecallMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.RecallRequest,
              io.sidelock.v1.RecallResponse>(
                service, METHODID_RECALL)))
        .addMethod(
          getDiagnoseMethod(),
          io.grpc.stub.ServerCalls.asyncUnaryCall(
            new MethodHandlers<
              io.sidelock.v1.DiagnoseRequest,
              io.sidelock.v1.DiagnoseResponse>(
                service, METHODID_DIAGNOSE)))
        .build();
  }

  private static abstract class InspectServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoFileDescriptorSupplier, io.grpc.protobuf.ProtoServiceDescriptorSupplier {
    InspectServiceBaseDescriptorSupplier() {}

    @java.lang.Override
    public com.google.protobuf.Descriptors.FileDescriptor getFileDescriptor() {
      return io.sidelock.v1.Inspect.getDescriptor();
    }

    @java.lang.Override
    public com.google.protobuf.Descriptors.ServiceDescriptor getServiceDescriptor() {
      return getFileDescriptor().findServiceByName("InspectService");
    }
  }

  private static final class InspectServiceFileDescriptorSupplier
      extends InspectServiceBaseDescriptorSupplier {
    InspectServiceFileDescriptorSupplier() {}
  }

  private static final class InspectServiceMethodDescriptorSupplier
      extends InspectServiceBaseDescriptorSupplier
      implements io.grpc.protobuf.ProtoMethodDescriptorSupplier {
    private final java.lang.String methodName;

    InspectServiceMethodDescriptorSupplier(java.lang.String methodName) {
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
      synchronized (InspectServiceGrpc.class) {
        result = serviceDescriptor;
        if (result == null) {
          serviceDescriptor = result = io.grpc.ServiceDescriptor.newBuilder(SERVICE_NAME)
              .setSchemaDescriptor(new InspectServiceFileDescriptorSupplier())
              .addMethod(getListLocksMethod())
              .addMethod(getGetQueueMethod())
              .addMethod(getWatchQueueMethod())
              .addMethod(getWatchTicketsMethod())
              .addMethod(getFindDeadlocksMethod())
              .addMethod(getCheckTokenMethod())
              .addMethod(getReleaseMethod())
              .addMethod(getRecallMethod())
              .addMethod(getDiagnoseMethod())
              .build();
        }
      }
    }
    return result;
  }
}
