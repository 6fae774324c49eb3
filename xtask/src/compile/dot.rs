//! Draws control flow for Graphviz: one graph, with a part for each stage of each function.

use std::io::{self, Write};

use davit_jit_runtime::EntityRef;
use davit_jit_runtime::ssa::Cfg;
use petgraph::Graph;
use petgraph::dot::{Config, Dot};
use petgraph::visit::IntoNeighbors;

use super::emit::{Format, View};

/// The blocks, each labelled with its text, and their edges.
#[derive(Default)]
pub struct Graphs(Graph<String, &'static str>);

impl Format for Graphs {
    fn show(&mut self, _: &mut dyn Write, _: &str, stage: &str, view: &View) -> io::Result<()> {
        // Edges are between the blocks' places in the listing.
        let edges: Vec<_> = match view {
            View::Ssa(func) => {
                let mut places = vec![0; func.blocks.len()];
                func.layout.iter().enumerate().for_each(|(place, block)| places[block.index()] = place);
                let edges =
                    func.layout.iter().flat_map(|&from| Cfg(func).neighbors(from).map(move |to| (from, to)));
                edges.map(|(from, to)| (places[from.index()], places[to.index()])).collect()
            }
            View::Lir(generator) => generator
                .listing()
                .func
                .edges
                .values()
                .map(|edge| (edge.from.index(), edge.to.index()))
                .collect(),
            View::Asm(_) => return Ok(()),
        };
        // Graphviz reads HTML's entities in a label, and petgraph escapes only the rest.
        let listing = format!("; {stage}\n{view}").replace('&', "&amp;");
        let nodes: Vec<_> = blocks(&listing).into_iter().map(|text| self.0.add_node(text)).collect();
        edges.into_iter().for_each(|(from, to)| _ = self.0.add_edge(nodes[from], nodes[to], ""));
        Ok(())
    }

    fn end(&mut self, out: &mut dyn Write) -> io::Result<()> {
        let graph = Dot::with_config(&self.0, &[Config::GraphContentOnly, Config::EdgeNoLabel]);
        write!(out, "digraph {{\n    node [ shape = box, fontname = monospace, fontsize = 10 ]\n{graph}}}\n")
    }
}

/// Splits `listing` at the labels, which start their lines. The first block also gets what comes before it.
fn blocks(listing: &str) -> Vec<String> {
    let (mut blocks, mut labels) = (vec![String::new()], 0);
    for line in listing.split_inclusive('\n').filter(|line| line.trim_end() != "}") {
        labels += usize::from(line.starts_with(['b', 'L']));
        blocks.resize(labels.max(1), String::new());
        blocks[labels.max(1) - 1] += line;
    }
    blocks
}
