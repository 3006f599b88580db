package io.sidelock.testing;

import io.sidelock.testing.Ticket.Claim;
import io.sidelock.v1.Leader;
import io.sidelock.v1.Queued;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.HashSet;
import java.util.LinkedHashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.function.Predicate;

/** The order of the fake's tickets, and who has to wait for whom. */
final class FakeQueues {
  static final String SIDECAR = "fake";

  /** The names that a rival has. */
  final Set<String> busy = new HashSet<>();

  private final Set<Ticket> tickets = new LinkedHashSet<>();
  private final Map<String, List<Ticket>> byName = new HashMap<>();

  void add(Ticket ticket) {
    tickets.add(ticket);
    ticket.names.forEach(name -> byName.computeIfAbsent(name, it -> new ArrayList<>()).add(ticket));
  }

  void remove(Ticket ticket) {
    if (tickets.remove(ticket)) {
      ticket.names.forEach(name -> byName.get(name).remove(ticket));
      ticket.names.forEach(name -> byName.remove(name, List.of()));
    }
  }

  /** A copy, oldest first. */
  List<Ticket> tickets() {
    return List.copyOf(tickets);
  }

  List<Claim> claims(Predicate<Claim> test) {
    return tickets.stream().flatMap(ticket -> ticket.claims.stream()).filter(test).toList();
  }

  List<Ticket> holders(String name) {
    return byName.getOrDefault(name, List.of()).stream().filter(Ticket::isHeld).toList();
  }

  /** Empty if the ticket is admitted on all its names. */
  Optional<Queued> blocker(Ticket ticket) {
    for (String name : ticket.names) {
      List<Ticket> queue = byName.get(name);
      List<Ticket> ahead = queue.subList(0, queue.indexOf(ticket));
      if (busy.contains(name)
          || ahead.size() >= ticket.permits()
          || !ahead.stream().allMatch(ticket::sharesWith)) {
        return Optional.of(describe(name, ticket, ahead));
      }
    }
    return Optional.empty();
  }

  /** As with the sidecar, a plain lock counts as a leader, with its note as the value. */
  Optional<Leader> leader(String name) {
    var leader = Leader.newBuilder().setSidecar(SIDECAR);
    for (Ticket first : holders(name)) {
      leader.setValue(first.value != null ? first.value : first.request.getNoteBytes());
      return Optional.of(leader.setFencingToken(first.token).build());
    }
    return Optional.empty();
  }

  private Queued describe(String name, Ticket ticket, List<Ticket> ahead) {
    var queued = Queued.newBuilder().setName(name).setHolder(SIDECAR);
    if (!ahead.isEmpty() && ahead.get(0).isGranted) {
      queued.setHolderNote(ahead.get(0).request.getNote()).setHolderOwner(ahead.get(0).owner);
    }
    int limit = ticket.request.getLimit();
    ahead.stream()
        .map(it -> it.request.getLimit())
        .filter(other -> limit != 0 && other != 0 && other != limit)
        .findFirst()
        .ifPresent(queued::setOtherLimit);
    return queued.setAhead(ahead.size() + (busy.contains(name) ? 1 : 0)).build();
  }
}
