//! Ops that show values and tell the time.

use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use crate::support::prelude::*;

pub(super) static OPS: &[&Op] = &[&PRINT, &PRINT_V2, &TIMESTAMP];

static PRINT: Op = Op::new("Print")
    .inputs(&["input: T", "data: U"])
    .outputs(&["output: T"])
    .attrs(&[
        Attr::dtype("T", DTypes::ANY),
        Attr::dtypes("U", DTypes::ANY),
        Attr::string_or("message", ""),
        Attr::int_or("first_n", -1),
        Attr::int_or("summarize", 3),
    ])
    .shape(shapes::unchanged)
    .kernel(|setup| {
        let message = String::from_utf8_lossy(&setup.attr::<Bytes>("message")?).into_owned();
        let most_times = u64::try_from(setup.attr::<i64>("first_n")?).unwrap_or(u64::MAX);
        let most = usize::try_from(setup.attr::<i64>("summarize")?).unwrap_or(usize::MAX);
        let times = setup.state(AtomicU64::default)?;
        Ok(Kernel::single(move |cx| {
            if times.fetch_add(1, Ordering::Relaxed) < most_times {
                let data: Vec<_> = cx.inputs().skip(1).map(|value| value.summary(most)).collect();
                eprintln!("{message}{}", data.join(" "));
            }
            Ok(cx.take_input(0))
        }))
    })
    .stateful()
    .gradient(|cx| Ok(vec![cx.upstream_grad(0)]));

static PRINT_V2: Op = Op::new("PrintV2")
    .inputs(&["input: string"])
    .attrs(&[Attr::string_or("output_stream", "stderr"), Attr::string_or("end", "\n")])
    .kernel(|setup| {
        let write: fn(&str) = match setup.attr::<String>("output_stream")?.as_str() {
            "stdout" => |text| print!("{text}"),
            "stderr" | "log(info)" | "log(warning)" | "log(error)" => |text| eprint!("{text}"),
            file if file.starts_with("file://") => bail!(Unimplemented, "output_stream cannot be a file"),
            other => bail!(InvalidArgument, "output_stream {other:?} is neither stdout nor stderr"),
        };
        let end: Bytes = setup.attr("end")?;
        Ok(Kernel::new(move |cx| {
            write(&String::from_utf8_lossy(&[&cx.input(0).scalar::<Bytes>()?[..], &end].concat()));
            Ok(())
        }))
    })
    .stateful()
    .no_gradient();

static TIMESTAMP: Op = Op::new("Timestamp")
    .outputs(&["ts: float64"])
    .shape(shapes::scalars)
    .kernel(|_| Ok(Kernel::single(|_| Ok(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64().into()))))
    .stateful()
    .no_gradient();

/// The same value as `x`. Computing it writes `message` and the first elements of each of `data` to standard error.
#[track_caller]
pub fn print<'g>(x: Output<'g>, message: &str, data: &[Output<'g>]) -> Output<'g> {
    x.apply(&PRINT).inputs(data.iter().copied()).attr("message", message).output()
}

/// The seconds since 1970 at which the node runs, as `float64`.
#[track_caller]
pub fn timestamp(graph: &Graph) -> Output<'_> {
    graph.node(&TIMESTAMP).output()
}
