//! `Flow` against petgraph's dominators and the definition of a natural loop.

use davit_ir_core::{Block, EntityRef};
use davit_ir_ssa::Flow;
use petgraph::algo::{dominators::simple_fast, has_path_connecting, is_cyclic_directed};
use petgraph::graph::{DiGraph, NodeIndex};
use std::collections::BTreeSet;

type Graph = DiGraph<(), ()>;

fn graph(nodes: usize, edges: impl IntoIterator<Item = (usize, usize)>) -> Graph {
    let mut graph = Graph::new();
    (0..nodes).for_each(|_| _ = graph.add_node(()));
    graph.extend_with_edges(edges.into_iter().map(|(from, to)| (from as u32, to as u32)));
    graph
}

/// Mostly short forward edges, between nodes whose numbers are shuffled half of the time.
fn random_graph(random: &mut fastrand::Rng) -> (Graph, usize) {
    let nodes = random.usize(1..24);
    let mut names: Vec<_> = (0..nodes).collect();
    if random.bool() {
        random.shuffle(&mut names);
    }
    let mut edges = BTreeSet::new();
    for from in 0..nodes {
        for _ in 0..random.usize(1..4) {
            let to = if random.u8(..5) == 0 { random.usize(..nodes) } else { from + random.usize(1..3) };
            edges.extend(names.get(to).map(|&to| (names[from], to)));
        }
    }
    (graph(nodes, edges), names[0])
}

fn check(graph: &Graph, root: usize) -> Flow {
    let (flow, oracle) = (Flow::new(graph, NodeIndex::new(root)), simple_fast(graph, NodeIndex::new(root)));
    let node = |block: Block| NodeIndex::new(block.index());
    let dominates = |by: Block, block: Block| oracle.dominators(node(block)).unwrap().any(|d| d == node(by));
    let all = (0..graph.node_count()).map(Block::new);
    let live: BTreeSet<_> = all.clone().filter(|&block| oracle.dominators(node(block)).is_some()).collect();
    let edges =
        graph.raw_edges().iter().map(|e| (Block::new(e.source().index()), Block::new(e.target().index())));
    let edges: Vec<_> = edges.filter(|edge| live.contains(&edge.0)).collect();
    let preds = |block: Block| edges.iter().filter(move |edge| edge.1 == block).map(|edge| edge.0);

    assert!(all.clone().all(|block| flow.is_reachable(block) == live.contains(&block)));
    assert_eq!(flow.order().len(), live.len());
    for &block in &live {
        assert_eq!(flow.order()[flow.rank(block)], block);
        assert_eq!(flow.idom(block).map(node), oracle.immediate_dominator(node(block)));
        assert!(flow.idom(block).is_none_or(|idom| flow.rank(idom) < flow.rank(block)));
        assert!(live.iter().all(|&by| flow.dominates(by, block) == dominates(by, block)));
        assert_eq!(BTreeSet::from_iter(flow.preds(block).iter().copied()), preds(block).collect());
        assert_eq!(flow.preds(block).len(), preds(block).count());
    }

    let forward = edges.iter().filter(|&&(from, to)| !dominates(to, from));
    let forward = self::graph(graph.node_count(), forward.map(|edge| (edge.0.index(), edge.1.index())));
    assert_eq!(flow.is_irreducible(), is_cyclic_directed(&forward));
    for &(from, to) in edges.iter().filter(|edge| flow.rank(edge.0) >= flow.rank(edge.1)) {
        assert!(has_path_connecting(graph, node(to), node(from), None), "{from} to {to} closes no cycle");
        assert!(flow.is_irreducible() || dominates(to, from));
    }

    let mut loops = Vec::new();
    for &header in &live {
        let mut work: Vec<_> = preds(header).filter(|&latch| dominates(header, latch)).collect();
        let mut members = BTreeSet::from_iter(work.first().map(|_| header));
        while let Some(block) = work.pop() {
            work.extend(members.insert(block).then(|| preds(block)).into_iter().flatten());
        }
        assert_eq!(BTreeSet::from_iter(flow.order()[flow.loop_ranks(header)].iter().copied()), members);
        loops.push((header, members));
    }
    loops.sort_by_key(|(_, members)| members.len());
    assert_eq!(flow.has_loops(), loops.iter().any(|(_, members)| !members.is_empty()));
    for &block in &live {
        let around: Vec<_> = loops.iter().filter(|l| l.1.contains(&block)).map(|l| l.0).collect();
        let found = std::iter::successors(flow.loop_header(block), |&header| flow.outer_loop(header));
        assert_eq!(found.collect::<Vec<_>>(), around);
        assert_eq!(flow.loop_depth(block) as usize, around.len());
    }
    flow
}

#[test]
fn random_graphs() {
    let mut kinds = [0; 4];
    for seed in 0..6000 {
        let (graph, root) = random_graph(&mut fastrand::Rng::with_seed(seed));
        let flow = check(&graph, root);
        kinds[usize::from(flow.has_loops()) + 2 * usize::from(flow.is_irreducible())] += 1;
    }
    assert!(kinds.iter().all(|&count| count > 50), "{kinds:?}");
}

#[test]
fn every_graph_of_four_nodes() {
    for set in 0..1 << 16 {
        check(&graph(4, (0..16).filter(|edge| set >> edge & 1 == 1).map(|edge| (edge / 4, edge % 4))), 0);
    }
}

#[test]
fn an_order_that_will_do_is_kept() {
    let flow = check(&graph(6, [(0, 2), (0, 1), (1, 3), (2, 3), (3, 4), (4, 3), (4, 5)]), 0);
    assert!(flow.order().is_sorted());
}

#[test]
fn deep_graphs_need_no_stack() {
    const N: usize = 100_000;
    let chain = (0..2 * N).map(|node| (node, node + 1));
    let nest = Flow::new(&graph(2 * N + 1, chain.clone().chain((0..N).map(|i| (2 * N - i, i)))), 0.into());
    assert_eq!(nest.loop_depth(Block::new(N)), N as u32);
    let checks = Flow::new(&graph(2 * N + 2, chain.chain((1..2 * N).map(|i| (i, 2 * N + 1)))), 0.into());
    assert_eq!(checks.idom(Block::new(2 * N + 1)), Some(Block::new(1)));
}
