//! Finds the cheapest tree of joins for a graph, by dynamic programming over the sets of its inputs.

use super::graph::{Graph, Set, members};
use super::join::Size;
use super::sizes::Sizes;

/// The search takes three times as long for each part more. A larger graph is first reduced to this
/// many parts, by joining the two with the smallest result again and again.
const MAX_PARTS: usize = 10;

/// The rows that each side of a join without keys is taken to have beyond its estimate. If the
/// estimate is too low, such a join costs far more than another.
const DOUBTED_ROWS: f64 = 100.0;

/// The cost of each pair of rows in a join without keys. It is high, so that two small tables are
/// not multiplied to save a lookup: the one lookup would have two keys, and be slower than both.
const PAIR_COST: f64 = 100.0;

#[derive(Clone)]
pub(super) enum Tree {
    Input(usize),
    /// The side to build on, and the side to probe with.
    Join(Box<[Tree; 2]>),
}

/// The best known way to join a set of inputs.
#[derive(Clone, Copy)]
struct Choice {
    inputs: Set,
    /// The inputs that share a class of keys with `inputs`.
    neighbours: Set,
    size: Size,
    cost: f64,
}

pub(super) fn best_tree(graph: &Graph, sizes: &Sizes) -> Tree {
    let classes =
        graph.classes.iter().map(|class| class.iter().fold(0, |all, own| all | own.needs));
    let classes: Vec<Set> = classes.collect();
    let part = |index: usize| {
        let inputs = 1 << index;
        let neighbours = classes.iter().filter(|class| *class & inputs != 0).fold(0, |a, b| a | b);
        (Choice { inputs, neighbours, size: sizes.of(inputs), cost: 0.0 }, Tree::Input(index))
    };
    let mut parts: Vec<_> = (0..graph.inputs.len()).map(part).collect();
    let search = Search { graph, sizes };
    while parts.len() > MAX_PARTS && search.join_smallest(&mut parts) {}
    search.exhaustive(&parts)
}

struct Search<'a> {
    graph: &'a Graph,
    sizes: &'a Sizes<'a>,
}

impl Search<'_> {
    /// Joins the two parts with the smallest result. Returns whether any two can be joined.
    fn join_smallest(&self, parts: &mut Vec<(Choice, Tree)>) -> bool {
        let pairs =
            (0..parts.len()).flat_map(|second| (0..second).map(move |first| (first, second)));
        let joins = pairs.filter_map(|(first, second)| {
            let (left, right) = (&parts[first].0, &parts[second].0);
            let inputs = left.inputs | right.inputs;
            let size = self.graph.is_closed(inputs).then(|| self.sizes.of(inputs))?;
            // Such a join may be cheap now, but it keeps both parts from their partners.
            let is_product = !self.has_keys(left, right);
            Some(((is_product, size.rows as u64), first, second, self.join(left, right, size)))
        });
        let Some((_, first, second, joined)) = joins.min_by_key(|(rank, ..)| *rank) else {
            return false;
        };
        let right = parts.remove(second);
        let left = parts.remove(first);
        parts.insert(first, (joined, tree_of(left, right)));
        true
    }

    fn exhaustive(&self, parts: &[(Choice, Tree)]) -> Tree {
        // By sets of parts: the best choice, and the parts on one side of its last join.
        let mut best: Vec<Option<(Choice, usize)>> = vec![None; 1 << parts.len()];
        for set in 1..best.len() {
            if set.is_power_of_two() {
                best[set] = Some((parts[set.trailing_zeros() as usize].0, set));
                continue;
            }
            let inputs = members(set as Set).fold(0, |all, part| all | parts[part].0.inputs);
            if !self.graph.is_closed(inputs) {
                continue;
            }
            let size = self.sizes.of(inputs);
            // Each split is tried once, with the highest part on the second side.
            let lower = set & !(1 << set.ilog2());
            let mut first = lower;
            while first > 0 {
                if let (Some((left, _)), Some((right, _))) = (&best[first], &best[set ^ first]) {
                    let joined = self.join(left, right, size);
                    if best[set].is_none_or(|(known, _)| joined.cost < known.cost) {
                        best[set] = Some((joined, first));
                    }
                }
                first = (first - 1) & lower;
            }
        }
        chosen(best.len() - 1, &best, parts).1
    }

    fn join(&self, left: &Choice, right: &Choice, size: Size) -> Choice {
        let (build, probe) = if builds_on_first(left, right) {
            (left.size, right.size)
        } else {
            (right.size, left.size)
        };
        let mut cost = left.cost + right.cost + build.build_cost() + probe.rows + size.rows;
        if !self.has_keys(left, right) {
            cost += PAIR_COST * (build.rows + DOUBTED_ROWS) * (probe.rows + DOUBTED_ROWS);
        }
        let neighbours = left.neighbours | right.neighbours;
        Choice { inputs: left.inputs | right.inputs, neighbours, size, cost }
    }

    fn has_keys(&self, left: &Choice, right: &Choice) -> bool {
        let lone = |side: &Choice| self.graph.lone_attachment(side.inputs);
        if let Some(attachment) = lone(left).or_else(|| lone(right)) {
            return !attachment.keys.is_empty();
        }
        left.neighbours & right.inputs != 0
            || self
                .graph
                .conditions
                .iter()
                .any(|own| own.as_key(left.inputs, right.inputs).is_some())
    }
}

fn builds_on_first(first: &Choice, second: &Choice) -> bool {
    // Nothing tells two guesses apart, so the order of the query decides.
    (first.size.is_guess && second.size.is_guess && first.size.rows == second.size.rows)
        || first.size.build_cost() <= second.size.build_cost()
}

fn tree_of(first: (Choice, Tree), second: (Choice, Tree)) -> Tree {
    let is_in_order = builds_on_first(&first.0, &second.0);
    Tree::Join(Box::new(if is_in_order { [first.1, second.1] } else { [second.1, first.1] }))
}

/// Returns the tree that `best` has for a set of parts.
fn chosen(
    set: usize,
    best: &[Option<(Choice, usize)>],
    parts: &[(Choice, Tree)],
) -> (Choice, Tree) {
    match best[set] {
        Some((choice, first)) if first != set => {
            (choice, tree_of(chosen(first, best, parts), chosen(set ^ first, best, parts)))
        }
        _ => parts[set.trailing_zeros() as usize].clone(),
    }
}
