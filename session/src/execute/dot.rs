//! A plan as a drawing, in Graphviz's DOT language.

use std::fmt::Write;

use super::Program;
use crate::plan::Value;

/// A DOT string in which the text stays text. Each item is a line.
fn quoted(lines: &[&str]) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '&' => "&amp;".to_owned(),
        _ if c.is_control() => char::REPLACEMENT_CHARACTER.to_string(),
        _ => c.to_string(),
    };
    format!("\"{}\"", lines.iter().map(|line| line.chars().map(escape).collect()).collect::<Vec<String>>().join("\\n"))
}

fn identifier(value: Value) -> String {
    match value {
        Value::Fed(position) => format!("feed{position}"),
        Value::Output { node, .. } => format!("node{node}"),
    }
}

impl Program {
    pub fn to_dot(&self) -> String {
        let mut lines = vec!["node [shape=box, style=rounded, fontname=Helvetica, fontsize=10]".to_owned()];
        for (position, feed) in self.feeds.iter().enumerate() {
            lines.push(format!(
                "feed{position} [label={}, style=filled, fillcolor=lightblue]",
                quoted(&[&feed.name(), "feed"])
            ));
        }
        for device in 0..self.devices.len() {
            let members = self.nodes.iter().enumerate().filter(|(_, node)| node.device == device);
            let members = members.fold(String::new(), |mut text, (position, node)| {
                _ = writeln!(text, "    node{position} [label={}]", quoted(&[node.name(), node.op().name()]));
                text
            });
            if !members.is_empty() {
                lines.push(format!(
                    "subgraph cluster{device} {{\n    label={}\n{members}  }}",
                    quoted(&[&self.device_label(device)])
                ));
            }
        }
        let mut sends = foldhash::HashMap::default();
        for (position, node) in self.nodes.iter().enumerate() {
            lines.extend(
                node.inputs
                    .iter()
                    .map(|&input| format!("{} -> node{position}{}", identifier(input), self.label(input))),
            );
            lines.extend(node.controls.iter().map(|control| format!("node{control} -> node{position} [style=dotted]")));
            let edge = node.attrs().value("send_device").and_then(|_| node.attrs().get::<String>("tensor_name").ok());
            if let Some(send) = edge.and_then(|edge| sends.insert(edge, position)) {
                lines.push(format!("node{send} -> node{position} [style=dashed, color=red]"));
            }
        }
        for (position, &fetch) in self.fetched.iter().enumerate() {
            lines.push(format!("fetch{position} [label=\"fetch {position}\", style=filled, fillcolor=palegreen]"));
            lines.push(format!("{} -> fetch{position}{}", identifier(fetch), self.label(fetch)));
        }
        format!("digraph step {{\n  {}\n}}\n", lines.join("\n  "))
    }

    /// The static type and shape, where the value is one of the user's graph.
    fn label(&self, value: Value) -> String {
        let info = match value {
            Value::Fed(position) => Some(self.feeds[position].tensor().info()),
            Value::Output { node, index } => Some(&self.nodes[node])
                .filter(|node| node.is_original())
                .and_then(|node| node.source.store.read()[node.source.id].outputs.get(index).cloned()),
        };
        let label = info.map(|info| quoted(&[&format!(" {}{}", info.dtype, info.shape)]));
        label.map(|label| format!(" [label={label}, fontname=Helvetica, fontsize=8]")).unwrap_or_default()
    }
}
