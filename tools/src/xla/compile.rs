//! `weir compile`: whether a step compiles for a TPU, and how much memory it needs there.

use std::path::PathBuf;
use std::process::ExitCode;

use indicatif::BinaryBytes;
use serde_json::json;
use tensorweir::custom::error;
use tensorweir::io::storage;
use tensorweir::model::{MetaGraph, Signature};
use tensorweir::xla::{CompiledCluster, CompiledStep, MemoryUse, TpuCompiler, compile_for_tpu};
use tensorweir::{Graph, Output, Result, SessionOptions, Shape, target};

/// Compile a step with the TPU's own compiler, without a TPU
#[derive(clap::Args)]
pub struct Arguments {
    /// A GraphDef, a MetaGraph, or a SavedModel's folder
    model: PathBuf,
    /// The generation and the mesh of chips, such as v2:2x2, v4:2x2x2, v5e:2x4 or v6e:2x4
    #[arg(long, value_name = "NAME")]
    tpu: String,
    /// A tensor that the step computes
    #[arg(long, value_name = "NAME")]
    fetch: Vec<String>,
    /// A node that the step runs for its effect, such as a training op
    #[arg(long, value_name = "NAME")]
    target: Vec<String>,
    /// Compile this signature, and take its names in --feed [default if nothing else is to run: serving_default]
    #[arg(long, value_name = "NAME", conflicts_with = "fetch")]
    signature: Option<String>,
    /// The shape of a fed tensor, such as images=128x28x28x1 [default: that of each placeholder]
    #[arg(long, value_name = "NAME=SHAPE", value_parser = name_and_shape)]
    feed: Vec<(String, Shape)>,
    /// The size of each placeholder's first axis, where that is open
    #[arg(long, value_name = "N")]
    batch: Option<usize>,
    /// Take the SavedModel's MetaGraph with these tags [default: the only one, or serve]
    #[arg(long, value_name = "TAG,...", value_delimiter = ',')]
    tags: Vec<String>,
    /// Multiply float32 matrices and convolve in bfloat16
    #[arg(long)]
    bfloat16: bool,
    /// Write each cluster's StableHLO to this folder
    #[arg(long, value_name = "DIR")]
    dump: Option<PathBuf>,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

fn name_and_shape(argument: &str) -> Result<(String, Shape), &'static str> {
    let parsed = argument.rsplit_once('=').and_then(|(name, sizes)| {
        let sizes = sizes.trim_matches(['[', ']']).split(['x', ',']).map(str::trim).filter(|size| !size.is_empty());
        Some((name.to_owned(), sizes.map(|size| size.parse().ok()).collect::<Option<Shape>>()?))
    });
    parsed.ok_or("write it as NAME=128x28x28x1")
}

impl Arguments {
    fn feeds<'g>(&self, graph: &'g Graph, signature: Option<&Signature>) -> Result<Vec<(Output<'g>, Shape)>> {
        let given = |(name, shape): &(String, Shape)| {
            let name =
                signature.map_or(Ok(&**name), |signature| signature.find_input(name).map(|input| input.name()))?;
            Ok((graph.tensor(name)?, shape.clone()))
        };
        let mut feeds = self.feed.iter().map(given).collect::<Result<Vec<_>>>()?;
        let placeholders =
            graph.operations().into_iter().filter(|node| matches!(&*node.op_type(), "Placeholder" | "PlaceholderV2"));
        for tensor in placeholders.filter_map(|node| node.outputs().first().copied()) {
            let size = |(axis, dim): (usize, &tensorweir::Dim)| dim.get().or(self.batch.filter(|_| axis == 0));
            let shape = tensor.shape().dims().and_then(|dims| dims.iter().enumerate().map(size).collect());
            if let Some(shape) = shape.filter(|_| feeds.iter().all(|feed| feed.0 != tensor)) {
                feeds.push((tensor, shape));
            }
        }
        Ok(feeds)
    }

    fn compile(&self, compiler: &TpuCompiler) -> Result<CompiledStep> {
        let stored = if self.tags.is_empty() {
            MetaGraph::read(&self.model)
        } else {
            MetaGraph::read_tagged(&self.model, &self.tags)
        }?;
        let graph = tensorweir::graph();
        stored.import(&graph)?;
        let name = self
            .signature
            .as_deref()
            .or((self.fetch.is_empty() && self.target.is_empty()).then_some(Signature::DEFAULT));
        let signature = name
            .map(|name| stored.signature(name).map_err(|error| error.note("or give --fetch or --target")))
            .transpose()?;
        let outputs = signature.iter().flat_map(|signature| signature.outputs().values().map(|output| output.name()));
        // As for `weir run`, fetching a node that has no output runs it.
        let has_no_output = |name: &&str| graph.operation(name).is_ok_and(|node| node.outputs().is_empty());
        let (effects, fetches): (Vec<_>, Vec<_>) =
            outputs.chain(self.fetch.iter().map(String::as_str)).partition(has_no_output);
        let targets: Vec<_> = effects.into_iter().chain(self.target.iter().map(String::as_str)).map(target).collect();
        let (options, feeds) = (SessionOptions::new().bfloat16(self.bfloat16), self.feeds(&graph, signature)?);
        compile_for_tpu(&graph, compiler, &options, &feeds, (fetches, targets)).map_err(|error| match error.message() {
            "the placeholder was not fed" => error.note("its shape is open; give --batch N or --feed NAME=SHAPE"),
            _ => error,
        })
    }
}

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    let compiler = TpuCompiler::new(&arguments.tpu)?;
    let step = arguments.compile(&compiler)?;
    if let Some(folder) = &arguments.dump {
        storage::create_folder(folder)?;
        for (number, cluster) in step.clusters.iter().enumerate() {
            storage::write(folder.join(format!("cluster-{number}.mlir")), cluster.stablehlo.as_bytes())?;
        }
    }
    let (needed, there) =
        (step.clusters.iter().map(|cluster| cluster.memory.total()).max().unwrap_or(0), compiler.memory_per_core());
    if arguments.json {
        print_json(&compiler, &step, needed)
    } else {
        print_text(&arguments.tpu, &compiler, &step, needed)
    }
    if needed > there {
        return Err(error!(
            ResourceExhausted,
            "the step needs {} on a core, which has {}",
            BinaryBytes(needed),
            BinaryBytes(there)
        ));
    }
    Ok(ExitCode::SUCCESS)
}

fn parts(memory: &MemoryUse) -> [(&'static str, u64); 6] {
    let &MemoryUse { arguments, results, reused, temporary, code, .. } = memory;
    [
        ("arguments", arguments),
        ("results", results),
        ("reused", reused),
        ("temporary", temporary),
        ("code", code),
        ("total", memory.total()),
    ]
}

fn print_text(name: &str, compiler: &TpuCompiler, step: &CompiledStep, needed: u64) {
    let (cores, there) = (compiler.topology().cores(), compiler.memory_per_core());
    say!(
        "{name}: {} cores of {}, each with {}",
        cores.len(),
        cores.first().map_or("", |core| core.model()),
        BinaryBytes(there)
    );
    for (number, CompiledCluster { name, node_count, cores, memory, .. }) in step.clusters.iter().enumerate() {
        say!("\ncluster {number}, {name:?}: {node_count} nodes, on each of cores {cores:?}");
        parts(memory).iter().for_each(|&(part, bytes)| say!("  {part:10} {:>11}", BinaryBytes(bytes).to_string()));
    }
    say!("\nnodes on the host: {}", step.host_ops.len());
    step.host_ops.iter().for_each(|op| say!("  {op}"));
    say!(
        "\nthe largest cluster takes {}, or {:.1}% of a core's memory",
        BinaryBytes(needed),
        100.0 * needed as f64 / there as f64
    );
}

fn print_json(compiler: &TpuCompiler, step: &CompiledStep, needed: u64) {
    let cluster = |CompiledCluster { name, node_count, cores, memory, .. }: &CompiledCluster| {
        let bytes = serde_json::Map::from_iter(parts(memory).map(|(part, bytes)| (part.to_owned(), bytes.into())));
        json!({"name": name, "nodes": node_count, "cores": cores, "bytes": bytes})
    };
    let host_ops = step.host_ops.iter().map(|host| json!({"node": host.node, "op": host.op, "reason": host.reason}));
    let all = json!({
        "cores": compiler.topology().cores().len(),
        "bytes_per_core": compiler.memory_per_core(),
        "bytes_needed": needed,
        "clusters": Vec::from_iter(step.clusters.iter().map(cluster)),
        "host_ops": Vec::from_iter(host_ops),
    });
    say!("{all:#}");
}
