//! Draws the lineage graph from left to right, as SVG.

use super::history::History;
use super::{escaped, grouped, state_of};
use crate::graph::Graph;

const WIDTH: usize = 200;
const HEIGHT: usize = 74;
const GAP: (usize, usize) = (48, 22);
const MAX_NAME: usize = 22;

struct Node<'a> {
    name: &'a str,
    kind: &'a str,
    state: &'a str,
    facts: String,
    inputs: Vec<usize>,
    column: usize,
    row: usize,
}

impl Node<'_> {
    fn corner(&self) -> (usize, usize) {
        (2 + self.column * (WIDTH + GAP.0), 2 + self.row * (HEIGHT + GAP.1))
    }
}

/// Returns the nodes to draw. External tables and files come first, so that each node follows its
/// inputs.
fn nodes<'a>(graph: &'a Graph, history: &'a History) -> Vec<Node<'a>> {
    let mut external_inputs: Vec<_> =
        graph.datasets.iter().flat_map(|dataset| &dataset.external_inputs).collect();
    external_inputs.sort_unstable();
    external_inputs.dedup();
    let source = |name: &&'a String| {
        let kind = if name.starts_with('\'') { "files" } else { "table" };
        Node {
            name: name.trim_matches('\''),
            kind,
            state: "source",
            facts: String::new(),
            inputs: Vec::new(),
            column: 0,
            row: 0,
        }
    };
    let mut nodes: Vec<_> = external_inputs.iter().map(source).collect();
    for (dataset, own) in graph.datasets.iter().zip(&history.datasets) {
        let sources = dataset
            .external_inputs
            .iter()
            .filter_map(|name| external_inputs.binary_search(&name).ok());
        let inputs: Vec<_> = sources
            .chain(dataset.inputs.iter().map(|input| external_inputs.len() + input))
            .collect();
        let column = inputs.iter().map(|input| nodes[*input].column + 1).max().unwrap_or(0);
        let rows = own
            .rows
            .map(|rows| format!(" · {} row{}", grouped(rows), if rows == 1 { "" } else { "s" }))
            .unwrap_or_default();
        let state = state_of(own);
        nodes.push(Node {
            name: &dataset.name,
            kind: dataset.kind_name(),
            state,
            facts: format!("{state}{rows}"),
            inputs,
            column,
            row: 0,
        });
    }
    nodes
}

/// Assigns each node a row near its inputs. A node also reserves its row in the columns that its
/// outgoing arrows cross, so that no arrow runs through another node.
fn arrange(nodes: &mut [Node]) {
    let mut taken = std::collections::HashSet::new();
    let last_reader: Vec<_> = (0..nodes.len())
        .map(|at| {
            nodes.iter().filter(|node| node.inputs.contains(&at)).map(|node| node.column).max()
        })
        .collect();
    for column in 0..=nodes.iter().map(|node| node.column).max().unwrap_or(0) {
        let wanted =
            |at: &usize| nodes[*at].inputs.iter().map(|input| nodes[*input].row).min().unwrap_or(0);
        let mut members: Vec<_> = (0..nodes.len())
            .filter(|at| nodes[*at].column == column)
            .map(|at| (wanted(&at), at))
            .collect();
        members.sort_unstable();
        for (wanted, at) in members {
            let span = column..last_reader[at].unwrap_or(0).max(column + 1);
            let row = (wanted..)
                .find(|row| span.clone().all(|column| !taken.contains(&(column, *row))))
                .unwrap_or(wanted);
            taken.extend(span.map(|column| (column, row)));
            nodes[at].row = row;
        }
    }
}

pub(super) fn draw(graph: &Graph, history: &History) -> String {
    let mut nodes = nodes(graph, history);
    arrange(&mut nodes);
    let (width, height) = nodes
        .iter()
        .map(Node::corner)
        .fold((0, 0), |size, (x, y)| (size.0.max(x + WIDTH + 2), size.1.max(y + HEIGHT + 2)));
    let mut svg = format!(
        "<svg role=\"img\" aria-label=\"Lineage\" viewBox=\"0 0 {width} {height}\" width=\"{width}\" style=\"min-width:{}px\">\
         <marker id=\"tip\" viewBox=\"0 0 8 8\" refX=\"8\" refY=\"4\" markerWidth=\"6\" markerHeight=\"6\" orient=\"auto\"><path d=\"M0 0L8 4L0 8z\"/></marker>\n",
        width * 3 / 4
    );
    for node in &nodes {
        let (x, y) = node.corner();
        for (from_x, from_y) in node.inputs.iter().map(|input| nodes[*input].corner()) {
            let from_y = from_y + HEIGHT / 2;
            let y = y + HEIGHT / 2;
            let turn = x - GAP.0;
            let middle = x - GAP.0 / 2;
            svg += &format!(
                "<path class=\"edge\" d=\"M{} {from_y}H{turn}C{middle} {from_y} {} {y} {} {y}H{x}\"/>\n",
                from_x + WIDTH,
                middle - 8,
                x - 8
            );
        }
        // Shorten a long name at the front, because the end of a path is more informative.
        let surplus = node.name.chars().count().saturating_sub(MAX_NAME);
        let short = if surplus > 0 {
            format!("…{}", node.name.chars().skip(surplus + 1).collect::<String>())
        } else {
            node.name.to_owned()
        };
        svg += &format!(
            "<g class=\"node {}\" transform=\"translate({x} {y})\"><title>{}</title><rect width=\"{WIDTH}\" height=\"{HEIGHT}\" rx=\"6\"/>\
             <text class=\"name\" x=\"12\" y=\"23\">{}</text><text class=\"kind\" x=\"12\" y=\"42\">{}</text><text class=\"facts\" x=\"12\" y=\"61\">{}</text></g>\n",
            escaped(node.state),
            escaped(node.name),
            escaped(&short),
            node.kind,
            escaped(&node.facts)
        );
    }
    svg + "</svg>"
}
