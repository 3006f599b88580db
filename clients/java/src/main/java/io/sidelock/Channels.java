package io.sidelock;

import io.grpc.Grpc;
import io.grpc.InsecureChannelCredentials;
import io.grpc.LoadBalancerRegistry;
import io.grpc.ManagedChannel;
import io.grpc.NameResolverRegistry;
import io.grpc.inprocess.InProcessChannelBuilder;
import io.grpc.internal.DnsNameResolverProvider;
import io.grpc.internal.PickFirstLoadBalancerProvider;
import io.grpc.netty.shaded.io.grpc.netty.NettyChannelBuilder;
import io.grpc.netty.shaded.io.grpc.netty.UdsNameResolverProvider;
import java.nio.file.Path;
import java.util.regex.Pattern;

/** Turns an address into a gRPC channel. */
final class Channels {
  private static final Pattern HOST_PORT = Pattern.compile("(?:http://)?([^/]+:\\d+)/?");

  /** Starts the name of a {@link io.sidelock.testing.FakeSidecar}'s server in this process. */
  private static final String FAKE = "fake-sidecar/";

  static {
    // gRPC lists these in service files of one name, of which a fat jar keeps only one.
    NameResolverRegistry.getDefaultRegistry().register(new DnsNameResolverProvider());
    NameResolverRegistry.getDefaultRegistry().register(new UdsNameResolverProvider());
    LoadBalancerRegistry.getDefaultRegistry().register(new PickFirstLoadBalancerProvider());
  }

  private Channels() {}

  /** It sends no pings: hanging up would cost a waiter its place, and may free a lock. */
  static ManagedChannel open(String address) {
    if (address.startsWith(FAKE)) {
      return InProcessChannelBuilder.forName(address).disableRetry().build();
    }
    var builder =
        Grpc.newChannelBuilder(target(address.strip()), InsecureChannelCredentials.create());
    if (builder instanceof NettyChannelBuilder netty) {
      // To size the window by itself, gRPC would send a ping after every answer.
      netty.flowControlWindow(NettyChannelBuilder.DEFAULT_FLOW_CONTROL_WINDOW);
    }
    return builder
        // The default for a Unix socket is its path, which HTTP/2 servers may refuse.
        .overrideAuthority("localhost")
        .proxyDetector(server -> null)
        // gRPC's own retry could renew a handle after its unlock.
        .disableRetry()
        .directExecutor()
        .build();
  }

  private static String target(String address) {
    if (address.startsWith("unix:")) {
      return "unix://" + Path.of(address.substring("unix:".length())).toUri().getRawPath();
    }
    var match = HOST_PORT.matcher(address);
    if (!match.matches()) {
      throw new IllegalArgumentException(
          "address \"" + address + "\" is not host:port or unix:PATH");
    }
    return "dns:///" + match.group(1).replace("[", "%5B").replace("]", "%5D");
  }
}
