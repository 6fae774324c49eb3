//! Davit's dominators and loops on a graph that is not Davit's: a map of one-way roads between named towns.
//!
//! [`Flow`] takes any graph with three of petgraph's traits. petgraph's own graphs have them, and this crate
//! implements them for a type of its own. It needs `davit-ir-ssa`, and `davit-ir-core` for [`Block`].
//!
//! ```
//! use davit_example_dominators::Roads;
//!
//! let roads = Roads::new(&[
//!     ("port", "bridge"), ("bridge", "mill"), ("bridge", "farm"),
//!     ("mill", "market"), ("farm", "market"), ("market", "bridge"), ("market", "castle"),
//! ]);
//! let trips = roads.trips_from("port").unwrap();
//! assert_eq!(trips.must_pass("castle").unwrap(), ["market", "bridge", "port"]);
//! let circuits = trips.circuits();
//! assert_eq!((circuits.len(), circuits[0].len(), circuits[0][0]), (1, 4, "bridge"));
//! ```
#![forbid(unsafe_code)]

use std::collections::HashSet;

use davit_ir_core::{Block, EntityRef};
use davit_ir_ssa::Flow;
use davit_ir_ssa::petgraph::visit::{GraphBase, IntoNeighbors, NodeIndexable, Visitable};

/// Towns, and the one-way roads between them.
pub struct Roads<'a> {
    /// Sorted.
    towns: Vec<&'a str>,
    /// Each road's start and end, sorted.
    roads: Vec<(&'a str, &'a str)>,
}

impl<'a> Roads<'a> {
    /// The map with these roads, each from a town to a town.
    pub fn new(roads: &[(&'a str, &'a str)]) -> Self {
        let mut towns: Vec<_> = roads.iter().flat_map(|&(from, to)| [from, to]).collect();
        let mut roads = roads.to_vec();
        towns.sort_unstable();
        towns.dedup();
        roads.sort_unstable();
        Self { towns, roads }
    }

    /// Analyses the trips that start at `home`, if that is on the map.
    pub fn trips_from(&self, home: &str) -> Option<Trips<'_>> {
        Some(Trips { roads: self, flow: Flow::new(self, self.town(self.block(home)?)) })
    }

    /// [`Flow`] calls a node by the block that has its index.
    fn block(&self, town: &str) -> Option<Block> {
        self.towns.binary_search(&town).ok().map(Block::new)
    }

    fn town(&self, block: Block) -> &'a str {
        self.towns[block.index()]
    }
}

/// What holds for all trips from one town.
pub struct Trips<'a> {
    roads: &'a Roads<'a>,
    flow: Flow,
}

impl<'a> Trips<'a> {
    /// The towns that no trip to `town` can avoid, nearest first: its dominators. `None` if no trip gets there.
    pub fn must_pass(&self, town: &str) -> Option<Vec<&'a str>> {
        let town = self.roads.block(town).filter(|&block| self.flow.is_reachable(block))?;
        let dominators = std::iter::successors(self.flow.idom(town), |&block| self.flow.idom(block));
        Some(dominators.map(|block| self.roads.town(block)).collect())
    }

    /// The circuits that can be entered at their first town only: the natural loops, outer before inner.
    pub fn circuits(&self) -> Vec<Vec<&'a str>> {
        let order = self.flow.order();
        let loops =
            order.iter().map(|&header| &order[self.flow.loop_ranks(header)]).filter(|it| !it.is_empty());
        loops.map(|blocks| blocks.iter().map(|&block| self.roads.town(block)).collect()).collect()
    }

    /// Whether some circuit can be entered at several towns, which makes the graph irreducible.
    pub fn has_open_circuits(&self) -> bool {
        self.flow.is_irreducible()
    }
}

impl<'a> GraphBase for Roads<'a> {
    type NodeId = &'a str;
    type EdgeId = (&'a str, &'a str);
}

impl<'a, 'r> IntoNeighbors for &'r Roads<'a> {
    type Neighbors =
        std::iter::Map<std::slice::Iter<'r, (&'a str, &'a str)>, fn(&(&'a str, &'a str)) -> &'a str>;

    fn neighbors(self, town: &'a str) -> Self::Neighbors {
        let start = self.roads.partition_point(|road| road.0 < town);
        let end = self.roads.partition_point(|road| road.0 <= town);
        self.roads[start..end].iter().map(|road| road.1)
    }
}

impl<'a> NodeIndexable for Roads<'a> {
    fn node_bound(&self) -> usize {
        self.towns.len()
    }

    fn to_index(&self, town: &'a str) -> usize {
        self.block(town).expect("a road ends at a town").index()
    }

    fn from_index(&self, index: usize) -> &'a str {
        self.towns[index]
    }
}

impl<'a> Visitable for Roads<'a> {
    type Map = HashSet<&'a str>;

    fn visit_map(&self) -> Self::Map {
        HashSet::new()
    }

    fn reset_map(&self, map: &mut Self::Map) {
        map.clear();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each word is a road between two towns of one letter.
    fn roads(words: &str) -> Roads<'_> {
        Roads::new(&words.split(' ').map(|word| word.split_at(1)).collect::<Vec<_>>())
    }

    #[test]
    fn circuits_nest() {
        let roads = roads("za ab bc cb cd da de ee");
        let trips = roads.trips_from("z").unwrap();
        assert_eq!(trips.circuits(), [&["a", "b", "c", "d"][..], &["b", "c"], &["e"]]);
        assert_eq!(trips.must_pass("e").unwrap(), ["d", "c", "b", "a", "z"]);
        assert!(!trips.has_open_circuits());
    }

    #[test]
    fn a_circuit_with_two_entries_is_open() {
        let roads = roads("ab ac bc cb cd cd");
        let trips = roads.trips_from("a").unwrap();
        assert!(trips.has_open_circuits() && trips.circuits().is_empty());
        assert_eq!(trips.must_pass("d").unwrap(), ["c", "a"]);
    }

    #[test]
    fn only_what_home_reaches_counts() {
        let roads = roads("ab bc xc xx");
        let trips = roads.trips_from("a").unwrap();
        assert_eq!(trips.must_pass("c").unwrap(), ["b", "a"]);
        assert_eq!(["a", "x", "q"].map(|town| trips.must_pass(town)), [Some(vec![]), None, None]);
        assert!(trips.circuits().is_empty() && roads.trips_from("q").is_none());
    }
}
