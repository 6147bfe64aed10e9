//! Parsing batches of `Example`s as a stage.

use tensorweir_core::op::{InputSlot, KernelBody};
use tensorweir_core::runtime::{StepContext, ThreadPool};

use super::map::parallel_calls;
use super::prelude::*;
use crate::example::ops::{PARSE_V2, types};
use crate::{ragged, sparse};

pub(crate) static OPS: &[&Op] = &[
    &PARSE,
    &PARSE.renamed("ParseExampleDataset").attrs(OLD_ATTRS),
    &PARSE.renamed("ExperimentalParseExampleDataset").attrs(OLD_ATTRS.split_at(8).0),
];

const fn attrs(order: Attr) -> [Attr; 11] {
    [
        Attr::strings("sparse_keys"),
        Attr::strings("dense_keys"),
        types("sparse_types"),
        types("Tdense"),
        Attr::shapes("dense_shapes"),
        TYPES,
        SHAPES,
        order,
        Attr::strings("ragged_keys").or_empty(),
        types("ragged_value_types").or_empty(),
        Attr::dtypes("ragged_split_types", DTypes::INDEX).or_empty(),
    ]
}

const OLD_ATTRS: &[Attr] = &attrs(Attr::flag("sloppy", false));

static PARSE: Op = dataset_op("ParseExampleDatasetV2")
    .inputs(&["input_dataset: variant", "num_parallel_calls: int64", "dense_defaults: Tdense"])
    .attrs(&attrs(DETERMINISTIC))
    .kernel(|setup| {
        let keys =
            ["sparse_keys", "dense_keys", "ragged_keys"].map(|name| setup.attr::<Vec<Bytes>>(name).unwrap_or_default());
        let typed = ["sparse_types", "Tdense", "ragged_value_types"]
            .map(|name| setup.attr::<Vec<DType>>(name).unwrap_or_default().len());
        ensure!(keys.each_ref().map(Vec::len) == typed, InvalidArgument, "each key needs one type");
        let parser = Arc::new(Parser { kernel: PARSE_V2.make_kernel(setup)?.into_body(), keys });
        Recipe::kernel(setup, "parse_example", move |mut recipe| {
            // The parser spreads each batch over the threads by itself.
            parallel_calls(&recipe, 1)?;
            let (input, parser) = (recipe.stage(0)?, Arc::clone(&parser));
            let mut operands = vec![Tensor::zeros::<Bytes>([0])];
            operands.extend(parser.keys.iter().cloned().map(Tensor::from));
            operands.extend(recipe.tensors(2..recipe.input_count()));
            recipe.finish(input.cardinality(), move |cx| {
                Ok(Parse { input: input.open(cx)?, parser: Arc::clone(&parser), operands: operands.clone() })
            })
        })
    });

struct Parser {
    kernel: KernelBody,
    /// Those of the sparse, the dense and the ragged features.
    keys: [Vec<Bytes>; 3],
}

impl Parser {
    /// One tensor for each feature, in the order of the keys.
    fn parse(&self, operands: impl Iterator<Item = Tensor>) -> Result<Item> {
        let KernelBody::Immediate(run) = &self.kernel else { bail!(Internal, "the parser waits") };
        let [sparse, dense, ragged] = self.keys.each_ref().map(Vec::len);
        let mut slots: Vec<_> = operands.map(Some).collect();
        let (first, end) = (slots.len(), slots.len() + 3 * sparse + dense + 2 * ragged);
        let inputs: Vec<_> = (0..first as u32).map(|index| InputSlot { index, is_last_use: true }).collect();
        let outputs: Vec<_> = (first as u32..end as u32).collect();
        slots.resize(end, None);
        let step = StepContext { pool: ThreadPool::global(), abort: None };
        run(&mut KernelContext::new(&mut slots, &inputs, &outputs, step))?;

        let parts: Item = slots.drain(first..).flatten().collect();
        let (dense_parts, ragged_parts) = parts[3 * sparse..].split_at(dense);
        let sparse_feature =
            |at: usize| sparse::serialize::wrapped(DType::Variant, parts[at..3 * sparse].iter().step_by(sparse));
        let mut features = (0..sparse).map(sparse_feature).collect::<Result<Item>>()?;
        features.extend_from_slice(dense_parts);
        let (values, splits) = ragged_parts.split_at(ragged);
        features.extend(
            splits
                .iter()
                .zip(values)
                .map(|(splits, values)| Tensor::from(ragged::variant::wrapped(vec![splits.clone(), values.clone()]))),
        );
        let mut named: Vec<_> = self.keys.iter().flatten().zip(features).collect();
        named.sort_by_key(|(key, _)| *key);
        Ok(named.into_iter().map(|(_, feature)| feature).collect())
    }
}

struct Parse {
    input: Reader,
    parser: Arc<Parser>,
    /// Those that follow the records.
    operands: Vec<Tensor>,
}

impl Cursor for Parse {
    fn next(&mut self) -> Next {
        let Some(item) = self.input.next()? else { return Ok(None) };
        let [records] = &item[..] else { bail!(InvalidArgument, "each element must be one vector of strings") };
        let records = records.clone().reshape([records.len()])?;
        self.parser.parse([records].into_iter().chain(self.operands.iter().cloned())).map(Some)
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        self.input.transfer(tape)
    }
}
