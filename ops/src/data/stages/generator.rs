//! A dataset whose elements come from a Rust iterator.

use tensorweir_core::Variant;

use super::prelude::*;

type Items = Box<dyn Iterator<Item = Result<Item>> + Send>;

/// Starts the iterator for one pass.
#[derive(Clone)]
pub(crate) struct Generator(pub Arc<dyn Fn() -> Items + Send + Sync>);

/// An export leaves this attribute out.
pub(crate) const GENERATOR_ATTR: &str = "_handle";

/// It is not registered, since no file can hold such a node.
pub(crate) static GENERATOR: Op = dataset_op("RustIteratorDataset").kernel(|setup| {
    let generator: Generator = setup.attr::<Tensor>(GENERATOR_ATTR)?.scalar::<Variant>()?.get().cloned()?;
    let spec = Arc::new(crate::data::spec::Spec::of(setup.attrs())?);
    Recipe::kernel(setup, "rust_iterator", move |mut recipe| {
        recipe.note_effects();
        let (generator, spec) = (generator.clone(), Arc::clone(&spec));
        recipe.finish(Cardinality::Unknown, move |cx| {
            cx.expect_stalls();
            Ok(Generated { generator: generator.clone(), spec: Arc::clone(&spec), items: None, taken: 0 })
        })
    })
});

struct Generated {
    generator: Generator,
    spec: Arc<crate::data::spec::Spec>,
    items: Option<Items>,
    taken: usize,
}

impl Cursor for Generated {
    fn next(&mut self) -> Next {
        // An iterator's state cannot be saved, so a restored pass starts it anew and skips ahead.
        let mut items = self.items.take().unwrap_or_else(|| Box::new(self.generator.0().skip(self.taken)));
        // Should it panic, the pass ends.
        self.items = Some(Box::new(std::iter::empty()));
        let item = items.next();
        self.items = Some(items);
        self.taken = self.taken.saturating_add(1);
        item.map(|item| item.and_then(|item| self.spec.checked(item))).transpose()
    }

    fn transfer(&mut self, tape: &mut Tape) -> Result<()> {
        tape.field(&mut self.taken)
    }
}
