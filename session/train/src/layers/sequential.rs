//! Layers one after another.

use std::fmt;

use tensorweir_core::{Element, Output, PartialShape, error};

use super::{Call, Input, Layer, Network};

/// Layers of which each takes the output of the one before. With an [`input`](Sequential::input) it is a whole network.
#[derive(Default)]
#[must_use]
pub struct Sequential {
    input: Option<Input>,
    layers: Vec<(String, Box<dyn Layer>)>,
}

impl Sequential {
    /// One without layers.
    pub fn new() -> Sequential {
        Sequential::default()
    }

    /// Declares the type and the shape of one example. In an exported model, the input is called `inputs`.
    pub fn input<T: Element>(self, shape: impl Into<PartialShape>) -> Sequential {
        Sequential { input: Some(Input::new::<T>("inputs", shape)), ..self }
    }

    /// Appends a layer. It is named after its kind: `dense`, then `dense_1`, and so on.
    pub fn layer(self, layer: impl Layer + 'static) -> Sequential {
        let stem = snake_case(layer.kind());
        let mut names = (0..).map(|count| if count == 0 { stem.clone() } else { format!("{stem}_{count}") });
        let name = names.find(|name| !self.has(name)).unwrap_or_default();
        self.named_layer(&name, layer)
    }

    /// Appends a layer under a name that no other has.
    pub fn named_layer(mut self, name: &str, layer: impl Layer + 'static) -> Sequential {
        self.layers.push((name.to_owned(), Box::new(layer)));
        self
    }

    fn has(&self, name: &str) -> bool {
        self.layers.iter().any(|(other, _)| other == name)
    }
}

/// `MaxPooling2D` becomes `max_pooling2d`.
fn snake_case(kind: &str) -> String {
    let before = std::iter::once(' ').chain(kind.chars());
    let letter = |(letter, before): (char, char)| {
        let starts_word = letter.is_ascii_uppercase() && before.is_ascii_lowercase();
        starts_word.then_some('_').into_iter().chain([letter.to_ascii_lowercase()])
    };
    kind.chars().zip(before).flat_map(letter).collect()
}

impl Layer for Sequential {
    fn call<'g>(&self, cx: &Call<'g>, x: Output<'g>) -> Output<'g> {
        self.layers.iter().enumerate().fold(x, |x, (position, (name, layer))| {
            if self.layers[..position].iter().any(|(earlier, _)| earlier == name) {
                return cx.graph().mistake(error!(InvalidArgument, "two layers are named {name:?}"));
            }
            cx.apply(name, &**layer, x)
        })
    }
}

impl Network for Sequential {
    fn inputs(&self) -> Vec<Input> {
        self.input.iter().cloned().collect()
    }

    fn forward<'g>(&self, cx: &Call<'g>, inputs: &[Output<'g>]) -> Output<'g> {
        match *inputs {
            [x] => self.call(cx, x),
            _ => cx.graph().mistake(error!(InvalidArgument, "a Sequential takes one tensor, not {}", inputs.len())),
        }
    }
}

impl fmt::Debug for Sequential {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Sequential").field(&Vec::from_iter(self.layers.iter().map(|(name, _)| name))).finish()
    }
}
