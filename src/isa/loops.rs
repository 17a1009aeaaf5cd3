//! Finds the loops of a function as nested strongly connected components of its control flow.

use std::ops::Range;

use petgraph::algo::kosaraju_scc;
use petgraph::graph::{DiGraph, NodeIndex};

use super::text::Text;
use super::{Line, Loop};
use crate::sqtt::LineId;

/// Each level of nesting costs a pass over its lines. Deeper loops count as part of the one
/// around them.
const MAX_DEPTH: usize = 32;

/// Adds the loops among `lines[function]` to `loops`, and tells each line its innermost one.
pub(super) fn find(lines: &mut [Line], function: Range<usize>, loops: &mut Vec<Loop>) {
    let flow = Flow::new(&lines[function.clone()], function.start);
    let rank = flow.search_order();
    let id = |node| LineId::new(function.start + node);

    let all: Vec<usize> = (0..function.len()).collect();
    let mut pending: Vec<_> = flow.cycles(&all).map(|body| (body, None, 1)).collect();
    while let Some((mut body, parent, depth)) = pending.pop() {
        // The line that a search from the entry meets first dominates the loop, if any line does.
        let header = body.iter().copied().min_by_key(|&node| rank[node]).unwrap_or_default();
        let latch = body.iter().copied().rfind(|&node| flow.successors(node).any(|to| to == header));
        let index = Some(loops.len());
        loops.push(Loop { header: id(header), latch: id(latch.unwrap_or(header)), parent });
        for &node in &body {
            lines[function.start + node].innermost_loop = index;
        }
        if depth < MAX_DEPTH {
            body.retain(|&node| node != header);
            pending.extend(flow.cycles(&body).map(|inner| (inner, index, depth + 1)));
        }
    }
}

/// The successors of each line, numbered from the function's first.
struct Flow(Vec<[Option<usize>; 2]>);

impl Flow {
    fn new(lines: &[Line], first: usize) -> Self {
        let node = |id: Option<LineId>| id?.index().checked_sub(first).filter(|&node| node < lines.len());
        let successors = |line: &Line| {
            [node(line.target), node(line.next).filter(|_| Text::new(&line.text).falls_through())]
        };
        Self(lines.iter().map(successors).collect())
    }

    fn successors(&self, node: usize) -> impl Iterator<Item = usize> {
        self.0[node].into_iter().flatten()
    }

    /// Each line's position in a depth-first search from the entry, then from lines not yet met.
    fn search_order(&self) -> Vec<Option<usize>> {
        let mut rank = vec![None; self.0.len()];
        let mut stack: Vec<usize> = (0..self.0.len()).rev().collect();
        let mut ranks = 0..;
        while let Some(node) = stack.pop() {
            if rank[node].is_none() {
                rank[node] = ranks.next();
                stack.extend(self.successors(node));
            }
        }
        rank
    }

    /// The components of the sorted `nodes` that hold a cycle, each sorted, the last one first.
    fn cycles(&self, nodes: &[usize]) -> impl Iterator<Item = Vec<usize>> {
        let mut graph = DiGraph::<usize, ()>::with_capacity(nodes.len(), nodes.len());
        for &node in nodes {
            graph.add_node(node);
        }
        for (from, &node) in nodes.iter().enumerate() {
            for to in self.successors(node).filter_map(|to| nodes.binary_search(&to).ok()) {
                graph.add_edge(NodeIndex::new(from), NodeIndex::new(to), ());
            }
        }
        let mut cycles = Vec::new();
        for mut component in kosaraju_scc(&graph) {
            if component.len() > 1 || graph.contains_edge(component[0], component[0]) {
                component.sort_unstable();
                cycles.push(component.into_iter().map(|index| graph[index]).collect::<Vec<_>>());
            }
        }
        cycles.sort_unstable();
        cycles.into_iter().rev()
    }
}

#[cfg(test)]
mod tests {
    use super::super::{Class, Role};
    use super::*;

    type Found = (Vec<(usize, usize, Option<usize>)>, String);

    /// Lines are `.` (plain), `end`, `if N` and `goto N`. Gives each loop's header, latch and
    /// parent, and a character for each line's innermost loop.
    fn loops_of(program: &str) -> Found {
        let count = program.split("; ").count();
        let line = |(index, text): (usize, &str)| {
            let (kind, target) = text.split_once(' ').unwrap_or((text, ""));
            let mnemonic = match kind {
                "goto" => "s_branch",
                "end" => "s_endpgm",
                _ => "s_cbranch_scc0",
            };
            Line {
                address: 4 * index as u64,
                text: mnemonic.into(),
                source: None,
                function: 0,
                next: (index + 1 < count).then(|| LineId::new(index + 1)),
                target: target.parse().ok().map(LineId::new),
                innermost_loop: None,
                class: Class::Branch,
                role: Role::Plain,
            }
        };
        let mut lines: Vec<_> = program.split("; ").enumerate().map(line).collect();
        let mut loops = Vec::new();
        find(&mut lines, 0..count, &mut loops);
        (
            loops.iter().map(|found| (found.header.index(), found.latch.index(), found.parent)).collect(),
            lines
                .iter()
                .map(|line| line.innermost_loop.map_or("-".into(), |index| index.to_string()))
                .collect(),
        )
    }

    #[test]
    fn loops_nest_and_follow_each_other() {
        let expected = vec![(1, 4, None), (2, 3, Some(0)), (5, 5, None)];
        assert_eq!(loops_of(".; .; .; if 2; if 1; if 5; end"), (expected, "-01102-".into()));
    }

    #[test]
    fn a_backward_branch_need_not_be_a_loop() {
        assert_eq!(loops_of("if 3; .; end; .; goto 1"), (vec![], "-----".into()));
    }

    #[test]
    fn a_rotated_loop_starts_where_it_is_entered() {
        assert_eq!(loops_of("goto 3; .; .; .; if 1; end"), (vec![(3, 2, None)], "-0000-".into()));
    }

    #[test]
    fn a_loop_with_two_entries_or_two_latches_is_one_loop() {
        assert_eq!(loops_of("if 2; .; .; if 1; end"), (vec![(1, 3, None)], "-000-".into()));
        assert_eq!(loops_of(".; if 0; .; if 0; end"), (vec![(0, 3, None)], "0000-".into()));
    }

    #[test]
    fn deep_nests_are_cut_off() {
        let branches: String = (0..5000).rev().map(|header| format!("if {header}; ")).collect();
        assert_eq!(loops_of(&format!("{}{branches}end", ".; ".repeat(5000))).0.len(), MAX_DEPTH);
    }
}
