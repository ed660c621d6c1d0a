//! Estimates the size of the join of any set of a graph's inputs, whatever their order.

use std::collections::BTreeMap;

use super::graph::{Condition, Graph, Operand, Set, columns_in, contains, members};
use super::join::{Size, growth};
use crate::estimates::{Estimate, Values, joint_domain, matched_share, selectivity, value_width};

pub(super) struct Sizes<'a> {
    graph: &'a Graph,
    inputs: Vec<Size>,
    /// Has the columns of all inputs.
    all: Estimate,
    /// The pairs of inputs that share keys, those with the best known result first.
    edges: Vec<Edge>,
    /// By what each input multiplies the rows of a set.
    factors: Vec<f64>,
    /// The inputs that each other condition needs, and the share of rows that pass it.
    shares: Vec<(Set, f64)>,
}

struct Edge {
    inputs: Set,
    /// The class of each key, and its values in the two inputs.
    keys: Vec<(usize, (Values, Values))>,
}

impl<'a> Sizes<'a> {
    pub(super) fn new(graph: &'a Graph, estimates: Vec<Estimate>) -> Self {
        let size = |own: &Estimate| Size { rows: own.rows, width: 0.0, is_guess: own.is_guess };
        let mut inputs: Vec<_> = estimates.iter().map(size).collect();
        for (field, input) in graph.output.iter().map(|column| &graph.columns[*column]) {
            inputs[*input].width += value_width(field.data_type());
        }
        let all = Estimate {
            rows: inputs.iter().map(|input| input.rows).fold(1.0, f64::max),
            is_guess: inputs.iter().any(|input| input.is_guess),
            columns: estimates.into_iter().flat_map(|input| input.columns).collect(),
        };
        let factors = graph.inputs.iter().zip(&inputs).map(|(input, size)| {
            let Some(attachment) = &input.attachment else { return size.rows };
            let keys = attachment.keys.iter();
            let keys: Vec<_> = keys.map(|(l, r)| (all.values_of(l), all.values_of(r))).collect();
            let share = attachment.filter.as_ref().map_or(1.0, |own| selectivity(own, &all));
            let matches = share * size.rows / joint_domain(keys.iter().copied());
            growth(attachment.kind, matches, matched_share(&keys, share * size.rows))
        });
        let factors = factors.collect();
        let shares = shares(graph, &all);
        Self { graph, edges: edges(graph, &all), inputs, all, factors, shares }
    }

    pub(super) fn of(&self, set: Set) -> Size {
        if set.is_power_of_two() {
            return self.inputs[set.trailing_zeros() as usize];
        }
        let mut rows: f64 = members(set).map(|input| self.factors[input]).product();
        // An equality that follows from others removes no rows. Each entry is a class, and inputs
        // whose values in it are already equal.
        let mut equal: Vec<(usize, Set)> = Vec::new();
        for edge in self.edges.iter().filter(|edge| contains(set, edge.inputs)) {
            let new = edge.keys.iter().filter(|(class, _)| unite(&mut equal, *class, edge.inputs));
            rows /= joint_domain(new.map(|(_, values)| *values));
        }
        let shares = self.shares.iter().filter(|(needs, _)| contains(set, *needs));
        Size {
            rows: shares
                .fold(rows, |rows, (_, share)| rows * share)
                .clamp(1.0, f64::from(f32::MAX)),
            width: members(set).map(|input| self.inputs[input].width).sum(),
            is_guess: members(set).any(|input| self.inputs[input].is_guess),
        }
    }

    /// Returns the estimate of the graph's result.
    pub(super) fn output(&self) -> Estimate {
        let mut columns = self.all.columns.clone();
        for class in &self.graph.classes {
            let values = class.iter().map(|member| self.all.values_of(&member.expr));
            let distinct = values.map(|own| own.distinct).fold(f64::INFINITY, f64::min);
            for column in class.iter().flat_map(|member| columns_in(&member.expr)) {
                columns[column].distinct = columns[column].distinct.min(distinct);
            }
        }
        let columns = self.graph.output.iter().map(|column| columns[*column]).collect();
        Estimate { columns, ..self.all }.with_rows(self.of(self.graph.all()).rows)
    }
}

/// Notes that the two `inputs` are equal in `class`, and returns whether that is new.
fn unite(equal: &mut Vec<(usize, Set)>, class: usize, inputs: Set) -> bool {
    if equal.iter().any(|(own, known)| *own == class && contains(*known, inputs)) {
        return false;
    }
    let touched = equal.extract_if(.., |(own, known)| *own == class && *known & inputs != 0);
    let united = touched.fold(inputs, |all, (_, known)| all | known);
    equal.push((class, united));
    true
}

fn edges(graph: &Graph, all: &Estimate) -> Vec<Edge> {
    let mut pairs = BTreeMap::<Set, Vec<_>>::new();
    for (class, operands) in graph.classes.iter().enumerate() {
        let valued = |operand: &Operand| (operand.needs, all.values_of(&operand.expr));
        let operands: Vec<_> = operands.iter().map(valued).collect();
        for (first, left) in &operands {
            for (second, right) in operands.iter().filter(|(second, _)| second > first) {
                pairs.entry(first | second).or_default().push((class, (*left, *right)));
            }
        }
    }
    let mut edges: Vec<_> = pairs.into_iter().map(|(inputs, keys)| Edge { inputs, keys }).collect();
    // Keys of several columns come first. Of three inputs with one key, the two with the most
    // values are compared with each other, since the third holds only some of those values.
    edges.sort_by_cached_key(|edge| {
        let keys = edge.keys.iter().map(|(_, values)| *values);
        let least: f64 = keys.clone().map(|(left, right)| left.domain.min(right.domain)).product();
        (std::cmp::Reverse((edge.keys.len(), least as u64)), joint_domain(keys) as u64)
    });
    edges
}

fn shares(graph: &Graph, all: &Estimate) -> Vec<(Set, f64)> {
    let mut keys = BTreeMap::<Set, Vec<_>>::new();
    let mut shares = Vec::new();
    for condition in &graph.conditions {
        match condition {
            Condition::Equal(left, right) => {
                let values = (all.values_of(&left.expr), all.values_of(&right.expr));
                keys.entry(condition.needs()).or_default().push(values);
            }
            Condition::Other(term) => shares.push((term.needs, selectivity(&term.expr, all))),
        }
    }
    shares.extend(keys.into_iter().map(|(needs, keys)| (needs, 1.0 / joint_domain(keys))));
    shares
}
