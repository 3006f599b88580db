import io.sidelock.Options;
import io.sidelock.Sidelock;
import io.sidelock.SidelockException;
import java.sql.Connection;
import java.sql.SQLException;
import java.time.Duration;
import java.util.Scanner;
import javax.sql.DataSource;
import org.postgresql.ds.PGSimpleDataSource;

/** Makes the transfers on its standard input, one to a line: KEY PAYER PAYEE AMOUNT. */
record Transfer(String key, String payer, String payee, long amount) {
  static final String FIND =
      "SELECT FROM transfers WHERE (key, payer, payee, amount) = (?, ?, ?, ?)";
  static final String COVERS = "SELECT FROM accounts WHERE id = ? AND balance >= ?";
  static final String RECORD = "INSERT INTO transfers VALUES (?, ?, ?, ?)";
  static final String ADD = "UPDATE accounts SET balance = balance + ? WHERE id = ?";

  /** Whether the payer could pay. After an exception, call it again with the same key. */
  boolean make(Sidelock locks, DataSource database) throws SQLException, InterruptedException {
    var first = "account/" + payer;
    var second = "account/" + payee;
    var options = new Options().ttl(Duration.ofSeconds(2)).waitAtMost(Duration.ofSeconds(10));
    try (var hold = locks.lock(first, options.extraNames(second));
        var db = database.getConnection()) {
      db.setAutoCommit(false);
      run(db, "SELECT fence(?, ?, ?)", hold.fencingToken(), first, second);
      var isPaid = run(db, FIND, key, payer, payee, amount);
      if (!isPaid && run(db, COVERS, payer, amount)) {
        run(db, RECORD, key, payer, payee, amount);
        run(db, ADD, -amount, payer);
        run(db, ADD, amount, payee);
        isPaid = true;
      }
      db.commit();
      return isPaid;
    }
  }

  /** Runs a statement, and says whether it returned a row. */
  static boolean run(Connection db, String sql, Object... values) throws SQLException {
    try (var statement = db.prepareStatement(sql)) {
      for (int i = 0; i < values.length; i++) {
        statement.setObject(i + 1, values[i]);
      }
      return statement.execute() && statement.getResultSet().next();
    }
  }

  public static void main(String[] args) throws InterruptedException {
    var database = new PGSimpleDataSource();
    database.setUrl("jdbc:" + System.getenv("DATABASE_URL"));
    try (var locks = new Sidelock();
        var input = new Scanner(System.in)) {
      while (input.hasNext()) {
        var transfer = new Transfer(input.next(), input.next(), input.next(), input.nextLong());
        try {
          System.out.println(transfer.make(locks, database) ? "paid" : "declined");
        } catch (SidelockException | SQLException error) {
          System.err.println(error);
          System.out.println("unknown");
        }
      }
    }
  }
}
