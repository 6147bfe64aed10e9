//! `weir ops`: the registry of ops, for people and as the reference page.

use std::process::ExitCode;

use tensorweir::custom::{Attr, Differentiation, Op, registry};
use tensorweir::{DTypes, Result};

/// List the supported ops, or describe some of them
#[derive(clap::Args)]
pub struct Arguments {
    /// Op types to describe in full, such as Conv2D
    names: Vec<String>,
    /// Print the reference page
    #[arg(long, conflicts_with = "names")]
    markdown: bool,
}

const NAMED_SETS: [(&str, DTypes); 7] = [
    ("any", DTypes::ANY),
    ("numbers", DTypes::NUMBER),
    ("floats", DTypes::FLOAT),
    ("integers", DTypes::INTEGER),
    ("signed integers", DTypes::SIGNED),
    ("float32, float64", DTypes::REAL),
    ("int32, int64", DTypes::INDEX),
];

pub fn run(arguments: &Arguments) -> Result<ExitCode> {
    if arguments.markdown {
        print_page();
    } else if arguments.names.is_empty() {
        print_list();
    }
    for name in &arguments.names {
        let op = registry().find(name)?;
        say!("{op:?}");
        op.declared_attrs().iter().for_each(|attr| say!("  {}", describe(attr)));
        say!("  gradient: {}; XLA: {}", gradient(op), xla(op));
    }
    Ok(ExitCode::SUCCESS)
}

fn print_list() {
    let ops = registry().ops();
    let width = ops.iter().map(|op| op.name().len()).max().unwrap_or(0);
    say!("{:width$}  {:8}  XLA", "Op", "Gradient");
    ops.iter().for_each(|op| say!("{:width$}  {:8}  {}", op.name(), gradient(op), xla(op)));
    say!("{} ops", ops.len());
}

fn print_page() {
    let ops = registry().ops();
    say!("# Ops\n");
    say!(
        "The {} op types that tensorweir runs. `weir ops --markdown` writes this page, and `weir ops NAME`",
        ops.len()
    );
    say!("shows an op's inputs, outputs and attributes. Names, defaults and results are TensorFlow's.\n");
    say!("- **Gradient** is `yes`, `none` if no gradient flows through the op by its nature, or `missing` if");
    say!("  differentiating through it is an error.");
    say!("- **XLA** says whether the op can be part of an [XLA cluster](xla.md).");
    say!(
        "- **Types** are the element types that each type attribute takes. `floats` are float16, bfloat16, float32 and"
    );
    say!(
        "  float64, and `integers` are the signed and unsigned ones of 8 to 64 bits. Only `any` includes complex types.\n"
    );
    say!("| Op | Gradient | XLA | Types |\n|---|---|---|---|");
    for op in ops {
        let typed = op.declared_attrs().iter().filter_map(|attr| Some((attr.name(), attr.allowed_dtypes()?)));
        let types: Vec<_> = typed.map(|(name, allowed)| format!("{name}: {}", set_name(allowed))).collect();
        say!("| {} | {} | {} | {} |", op.name(), gradient(op), xla(op), types.join("; "));
    }
}

fn gradient(op: &Op) -> &'static str {
    match op.differentiation() {
        Differentiation::By(_) => "yes",
        Differentiation::Blocked => "none",
        _ => "missing",
    }
}

fn xla(op: &Op) -> &'static str {
    if op.runs_in_xla() { "yes" } else { "no" }
}

fn describe(attr: &Attr) -> String {
    let kind = if attr.is_list() { format!("list({})", attr.kind()) } else { attr.kind().to_owned() };
    let allowed = attr.allowed_dtypes().map(set_name).or(attr.choices().map(|choices| choices.join(", ")));
    let allowed = allowed.map(|allowed| format!(" ({allowed})")).unwrap_or_default();
    let default = attr.default_value().map(|value| format!(" = {value}")).unwrap_or_default();
    format!("{}: {kind}{allowed}{default}", attr.name())
}

/// The largest named sets that `allowed` holds, then its other types.
fn set_name(allowed: DTypes) -> String {
    let (mut named, mut parts) = (DTypes::of(&[]), Vec::new());
    for (name, set) in NAMED_SETS {
        if set.iter().all(|dtype| allowed.contains(dtype) && !named.contains(dtype)) {
            named = named.union(set);
            parts.push(name);
        }
    }
    parts.extend(allowed.iter().filter(|&dtype| !named.contains(dtype)).map(|dtype| dtype.name()));
    parts.join(", ")
}
