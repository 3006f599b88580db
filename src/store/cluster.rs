//! Which etcd cluster a sidecar keeps to. Locks in two clusters do not exclude each other.

/// Taken for the size of a cluster that does not show it. An empty stray has no users, and does.
const USUAL_SIZE: usize = 3;

/// What a member says of its cluster.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Cluster {
    pub id: u64,
    /// `None` where etcd shows its members to root alone.
    pub members: Option<usize>,
}

/// Has no I/O and no clock. Silence changes nothing: an endpoint counts as what it last said.
#[derive(Clone, Debug)]
pub struct ClusterChoice {
    /// The latest of each listed endpoint.
    answers: Vec<Option<Cluster>>,
    chosen: Option<u64>,
    /// Of the chosen cluster, and until there is one, of the largest heard of.
    size: usize,
}

impl ClusterChoice {
    pub fn new(listed: usize) -> Self {
        Self { answers: vec![None; listed], chosen: None, size: 0 }
    }

    /// Notes what a new connection to `endpoint` has reached.
    pub fn hear(&mut self, endpoint: usize, answer: Cluster) {
        self.answers[endpoint] = Some(answer);
        if self.chosen.is_none() {
            self.size = self.size.max(answer.size());
        } else if self.admits(answer) {
            self.size = answer.size();
        }
    }

    /// Notes what an admitted connection says later. It has led to one process all along, so a
    /// cluster that it shows to have shrunk is no stray.
    pub fn recount(&mut self, answer: Cluster) {
        if self.chosen == Some(answer.id) {
            self.size = answer.size();
        }
    }

    /// Chooses from all that was heard. A choice stands until another cluster has won.
    pub fn choose(&mut self) -> Option<u64> {
        if let Some(winner) = self.by_majority().or_else(|| self.by_size())
            && self.chosen != Some(winner.id)
        {
            (self.chosen, self.size) = (Some(winner.id), winner.size());
        }
        self.chosen
    }

    pub fn chosen(&self) -> Option<u64> {
        self.chosen
    }

    /// Whether a connection that has reached `cluster` may be used.
    pub fn admits(&self, cluster: Cluster) -> bool {
        self.chosen == Some(cluster.id) && !self.is_lone_stray(cluster)
    }

    /// Whether the endpoints that are still silent could not change the choice. One member alone
    /// leaves doubt, because a load balancer may have others behind it.
    pub fn is_beyond_doubt(&self) -> bool {
        self.by_majority().is_some_and(|winner| winner.size() > 1)
    }

    /// The latest answer of each listed endpoint.
    pub fn answers(&self) -> &[Option<Cluster>] {
        &self.answers
    }

    fn by_majority(&self) -> Option<Cluster> {
        let listed = self.answers.len();
        self.candidates().find(|candidate| {
            let endpoints = self.candidates().filter(|other| other.id == candidate.id).count();
            // A member that is listed under two names has one vote. Single members that were
            // started with the same flags look like that too, down to their ids.
            let votes = endpoints.min(candidate.members.unwrap_or(endpoints));
            votes * 2 > listed || endpoints == listed && votes > 1
        })
    }

    /// The only cluster that is large enough to have all the endpoints, unless one of them was
    /// last heard from the chosen cluster.
    fn by_size(&self) -> Option<Cluster> {
        let is_large = |cluster: &Cluster| cluster.members >= Some(self.answers.len());
        let winner = self.candidates().find(is_large)?;
        let mut others = self.candidates().filter(|other| other.id != winner.id);
        others.all(|other| !is_large(&other) && !self.admits(other)).then_some(winner)
    }

    fn candidates(&self) -> impl Iterator<Item = Cluster> {
        self.answers.iter().flatten().copied().filter(|answer| !self.is_lone_stray(*answer))
    }

    /// A member that has lost its data may start a cluster of its own. If it was the founder, that
    /// even has the same id, but a real cluster shrinks by one member at a time.
    fn is_lone_stray(&self, cluster: Cluster) -> bool {
        let may_have_left = usize::from(self.chosen == Some(cluster.id));
        cluster.size() == 1 && self.size > 1 + may_have_left
    }
}

impl Cluster {
    fn size(self) -> usize {
        self.members.unwrap_or(USUAL_SIZE)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const REAL: Cluster = Cluster { id: 1, members: Some(3) };
    const HIDDEN: Cluster = Cluster { members: None, ..REAL };
    const FOUNDER: Cluster = Cluster { members: Some(1), ..REAL };
    const OTHER: Cluster = Cluster { id: 2, members: Some(3) };
    const STRAY: Cluster = Cluster { id: 3, members: Some(1) };

    fn having_heard(listed: usize, answers: &[(usize, Cluster)]) -> ClusterChoice {
        let mut choice = ClusterChoice::new(listed);
        answers.iter().for_each(|(endpoint, answer)| choice.hear(*endpoint, *answer));
        choice.choose();
        choice
    }

    #[test]
    fn the_first_choice_takes_a_majority_or_the_only_cluster_that_is_large_enough() {
        for (listed, answers, chosen) in [
            (3, &[(0, STRAY)][..], None),
            (3, &[(0, STRAY), (1, STRAY)], None),
            (2, &[(0, STRAY)], None),
            (2, &[(0, STRAY), (1, STRAY)], None),
            (6, &[0, 1, 2, 3, 4, 5].map(|endpoint| (endpoint, REAL)), Some(REAL)),
            (1, &[(0, STRAY)], Some(STRAY)),
            (1, &[(0, STRAY), (0, REAL)], Some(REAL)),
            (1, &[(0, REAL), (0, STRAY)], None),
            (3, &[(0, STRAY), (1, REAL)], Some(REAL)),
            (3, &[(0, OTHER), (1, REAL)], None),
            (3, &[(0, OTHER), (1, REAL), (2, REAL)], Some(REAL)),
            (4, &[(0, REAL), (1, REAL)], None),
            (4, &[(0, REAL), (1, REAL), (2, REAL)], Some(REAL)),
            (3, &[(0, HIDDEN)], None),
            (3, &[(0, HIDDEN), (1, HIDDEN)], Some(HIDDEN)),
        ] {
            let chosen = chosen.map(|cluster: Cluster| cluster.id);
            assert_eq!(having_heard(listed, answers).chosen(), chosen, "{listed}: {answers:?}");
        }
    }

    #[test]
    fn a_lone_stray_is_never_followed() {
        for (listed, real) in [(1, REAL), (1, HIDDEN), (3, REAL)] {
            for stray in [STRAY, FOUNDER] {
                let mut choice = having_heard(listed, &[(0, real)]);
                (0..listed).for_each(|endpoint| choice.hear(endpoint, stray));
                assert_eq!(choice.choose(), Some(real.id));
                assert!(choice.admits(real) && !choice.admits(stray), "{listed}: {stray:?}");
            }
        }
    }

    #[test]
    fn another_cluster_is_followed_once_it_has_taken_the_endpoints_over() {
        let mut choice = having_heard(3, &[(0, REAL), (1, REAL)]);
        choice.hear(0, OTHER);
        assert_eq!(choice.choose(), Some(REAL.id));
        choice.hear(2, OTHER);
        assert_eq!(choice.choose(), Some(OTHER.id));
        assert!(!choice.admits(REAL));

        for (old, new) in [(REAL, OTHER), (FOUNDER, STRAY), (STRAY, REAL)] {
            let mut choice = having_heard(1, &[(0, old)]);
            choice.hear(0, new);
            assert_eq!(choice.choose(), Some(new.id));
        }
    }

    #[test]
    fn a_larger_cluster_at_one_endpoint_does_not_displace_the_chosen_one() {
        let mut choice = having_heard(4, &[(0, REAL), (1, REAL), (2, REAL)]);
        choice.hear(0, Cluster { members: Some(5), ..OTHER });
        assert_eq!(choice.choose(), Some(REAL.id));
    }

    #[test]
    fn the_chosen_cluster_may_grow_and_shrink() {
        let mut choice = having_heard(1, &[(0, FOUNDER)]);
        choice.recount(REAL);
        assert!(!choice.admits(FOUNDER));
        choice.hear(0, Cluster { members: Some(2), ..REAL });
        assert!(choice.admits(FOUNDER));
    }
}
