//! A trace in the JSON format of Chrome's and Perfetto's viewers.

use std::collections::BTreeMap;
use std::path::Path;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use tensorweir_core::{Result, storage};

use super::{Activity, NodeTrace, Trace};

/// Rows of waiting nodes are numbered after those of threads.
const FIRST_WAITING_ROW: u64 = 1 << 30;

impl Trace {
    /// Writes a file for Perfetto or `chrome://tracing`. Each device has a row for each thread, and rows for the nodes
    /// that wait. Arrows lead from each Send to its Recv.
    pub fn write_chrome_trace(&self, path: impl AsRef<Path>) -> Result<()> {
        storage::write_atomically(path.as_ref(), |file| {
            file.write_all(b"{\"displayTimeUnit\": \"ns\", \"traceEvents\": [")?;
            for (position, event) in self.events().enumerate() {
                write!(file, "{}\n{event}", if position == 0 { "" } else { "," })?;
            }
            file.write_all(b"\n]}\n")
        })
    }

    fn events(&self) -> impl Iterator<Item = Value> {
        let origin = self.nodes.iter().map(|node| node.start).min().unwrap_or(SystemTime::UNIX_EPOCH);
        let micros = |time: Duration| time.as_nanos() as f64 / 1000.0;
        let start = move |node: &NodeTrace| node.start.duration_since(origin).unwrap_or_default();
        let mut devices: BTreeMap<&str, usize> = self.nodes.iter().map(|node| (&*node.device, 0)).collect();
        devices.values_mut().zip(1..).for_each(|(number, position)| *number = position);
        let places: Vec<_> = self.nodes.iter().map(|node| devices[&*node.device]).zip(self.rows()).collect();
        let mut headings: Vec<_> =
            devices.iter().map(|(name, &device)| heading("process_name", (device, 0), name)).collect();
        for place @ (_, row) in places.iter().copied().collect::<std::collections::BTreeSet<_>>() {
            let name = if row < FIRST_WAITING_ROW { format!("thread {row}") } else { "waiting".to_owned() };
            headings.push(heading("thread_name", place, &name));
        }
        let arrow = |(id, [send, receive]): (usize, [usize; 2])| {
            // An arrow attaches to the slice that its time lies inside.
            let arrival = self.nodes[receive].duration.saturating_sub(Duration::from_nanos(1));
            [("s", send, Duration::ZERO), ("f", receive, arrival)].map(|(phase, position, offset)| {
                let (time, (pid, tid)) = (micros(start(&self.nodes[position]) + offset), places[position]);
                json!({"ph": phase, "bp": "e", "id": id, "cat": "transfer", "name": "tensor", "ts": time, "pid": pid, "tid": tid})
            })
        };
        let arrows: Vec<_> = self.transfer_positions().enumerate().flat_map(arrow).collect();
        let slices = self.nodes.iter().zip(places).map(move |(node, (pid, tid))| {
            let outputs: Vec<_> = node.outputs.iter().map(|(dtype, shape)| format!("{dtype}{shape}")).collect();
            json!({
                "ph": "X", "cat": "op", "name": node.op, "pid": pid, "tid": tid,
                "ts": micros(start(node)), "dur": micros(node.duration),
                "args": {"node": node.name, "outputs": outputs, "bytes": node.bytes},
            })
        });
        headings.into_iter().chain(slices).chain(arrows)
    }

    /// The row of each node. Waits overlap freely, so each takes the first row that is free.
    fn rows(&self) -> Vec<u64> {
        let mut rows: Vec<u64> = self.nodes.iter().map(|node| node.thread.into()).collect();
        let mut waits: Vec<_> =
            self.nodes.iter().zip(&mut rows).filter(|(node, _)| node.activity == Activity::Waiting).collect();
        waits.sort_by_key(|(node, _)| node.start);
        let mut busy_until: BTreeMap<&str, Vec<SystemTime>> = BTreeMap::new();
        for (node, row) in waits {
            let ends = busy_until.entry(&node.device).or_default();
            let free = ends.iter().position(|&end| end <= node.start).unwrap_or(ends.len());
            ends.resize(ends.len().max(free + 1), node.start);
            (ends[free], *row) = (node.start + node.duration, FIRST_WAITING_ROW + free as u64);
        }
        rows
    }
}

fn heading(kind: &str, (pid, tid): (usize, u64), name: &str) -> Value {
    json!({"ph": "M", "name": kind, "pid": pid, "tid": tid, "args": {"name": name}})
}
