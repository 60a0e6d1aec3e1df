//! Lays out lineage from left to right, each dataset after all of its sources. Lengths are pixels.

use std::collections::BTreeMap;

use weir_dataset::DatasetName;
use weir_reports::Sources;

const LETTER: usize = 8;
const PADDING: usize = 28;
const GAP: usize = 64;
const NODE_HEIGHT: usize = 52;
const PITCH: usize = 68;

pub(super) struct Graph {
    pub(super) nodes: Vec<Node>,
    /// The path of each arrow.
    pub(super) edges: Vec<String>,
    pub(super) width: usize,
    pub(super) height: usize,
}

pub(super) struct Node {
    pub(super) name: DatasetName,
    /// What it is made from, in words.
    pub(super) origin: String,
    pub(super) is_gold: bool,
    pub(super) x: usize,
    pub(super) y: usize,
    pub(super) width: usize,
}

impl Graph {
    pub(super) fn of(lineage: &Sources) -> Self {
        let mut depths: BTreeMap<_, usize> = lineage.keys().map(|name| (name, 0)).collect();
        // No path is longer than there are datasets.
        for (name, sources) in lineage.iter().cycle().take(lineage.len().pow(2)) {
            let below = sources.iter().filter_map(|source| depths.get(source)).max();
            depths.insert(name, below.map_or(0, |depth| depth + 1));
        }
        let mut layers = BTreeMap::<usize, Vec<&DatasetName>>::new();
        depths.into_iter().for_each(|(name, depth)| layers.entry(depth).or_default().push(name));

        let tallest = layers.values().map(Vec::len).max().unwrap_or(1);
        let (mut nodes, mut x) = (Vec::new(), 0);
        for layer in layers.values() {
            let letters = layer.iter().map(|name| name.to_string().len()).max().unwrap_or(0);
            let (width, top) =
                (letters.max(18) * LETTER + PADDING, (tallest - layer.len()) * PITCH / 2);
            nodes.extend(layer.iter().enumerate().map(|(place, &name)| {
                let sources: Vec<_> = lineage[name].iter().map(ToString::to_string).collect();
                let is_gold = !sources.is_empty();
                let origin = if is_gold {
                    format!("computed from {}", sources.join(", "))
                } else {
                    "loaded from files".into()
                };
                Node { name: name.clone(), origin, is_gold, x, y: top + place * PITCH, width }
            }));
            x += width + GAP;
        }

        let pairs = nodes.iter().flat_map(|to| nodes.iter().map(move |from| (from, to)));
        let edges =
            pairs.filter(|(from, to)| lineage[&to.name].contains(&from.name)).map(|(from, to)| {
                let (x1, x2) = (from.x + from.width, to.x.saturating_sub(2));
                let (y1, y2, bend) =
                    (from.y + NODE_HEIGHT / 2, to.y + NODE_HEIGHT / 2, x1.midpoint(x2));
                format!("M{x1} {y1}C{bend} {y1} {bend} {y2} {x2} {y2}m-6 -4l6 4l-6 4")
            });
        let (width, height) = (x.saturating_sub(GAP), (tallest - 1) * PITCH + NODE_HEIGHT);
        Self { edges: edges.collect(), nodes, width, height }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dataset_is_drawn_after_all_of_its_sources() {
        let name = |name: &str| name.parse::<DatasetName>().unwrap();
        let lineage: [(_, &[_]); 3] = [("a", &["b", "c", "unrelated"]), ("b", &["c"]), ("c", &[])];
        let graph = Graph::of(
            &lineage.map(|(to, from)| (name(to), from.iter().copied().map(name).collect())).into(),
        );
        let order: Vec<_> = graph.nodes.iter().map(|node| node.name.dataset()).collect();
        assert_eq!((order, graph.edges.len()), (vec!["c", "b", "a"], 3));
        assert!(graph.nodes.is_sorted_by(|left, right| left.x + left.width < right.x));
    }
}
