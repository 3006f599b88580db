import static java.nio.charset.StandardCharsets.UTF_8;

import io.etcd.jetcd.ByteSequence;
import io.etcd.jetcd.Client;
import java.util.Scanner;

/** Takes jetcd's own lock, with no sidecar: Jetcd ENDPOINT NAMESPACE NAME. */
final class Jetcd {
  private Jetcd() {}

  public static void main(String[] args) throws Exception {
    try (var etcd =
        Client.builder().endpoints(args[0]).namespace(ByteSequence.from(args[1], UTF_8)).build()) {
      long lease = etcd.getLeaseClient().grant(600).get().getID();
      ByteSequence key = null;
      for (var lines = new Scanner(System.in, UTF_8); lines.hasNextLine(); ) {
        String[] words = lines.nextLine().split(" ");
        if (words[1].equals("lock")) {
          key = etcd.getLockClient().lock(ByteSequence.from(args[2], UTF_8), lease).get().getKey();
          System.out.println(words[0] + " granted");
        } else {
          etcd.getLockClient().unlock(key).get();
          System.out.println(words[0] + " ok");
        }
      }
    }
  }
}
