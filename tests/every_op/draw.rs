//! Random attributes and operands for any op, chosen so that a fair share of them fit together.

use rand::rngs::SmallRng;
use rand::seq::{IndexedRandom, IteratorRandom};
use rand::{Rng, SeedableRng};
use tensorweir::custom::{Attr, AttrValue, Attrs};
use tensorweir::{Bytes, DType, PartialShape, Shape, Tensor};

const WORDS: [&[u8]; 14] = [
    b"",
    b"a",
    b"a b,c",
    b"12",
    b"-1.5",
    b",",
    b"(",
    b"ab,bc->ac",
    b"...a,a->...",
    b"aa->a",
    b"\xff\xfe",
    b"\xe9\x9b\xa8",
    b"NHWC",
    b"{}",
];
const EXTREMES: [i64; 6] = [i64::MIN, i64::MAX, 1 << 40, i32::MIN as i64, i32::MAX as i64, -(1 << 40)];

pub struct Draw {
    pub rng: SmallRng,
    /// Operands often share this shape, or a part of it.
    base: Vec<usize>,
    /// A tame trial has only small positive numbers, to get past the checks. A wild one has extremes too.
    is_wild: bool,
}

impl Draw {
    pub fn new(seed: u64) -> Draw {
        let mut rng = SmallRng::seed_from_u64(seed);
        let mut draw = Draw { is_wild: rng.random_bool(0.4), rng, base: Vec::new() };
        draw.base = draw.sizes();
        if draw.rng.random_bool(0.3) {
            let side = draw.rng.random_range(1..4);
            draw.base.fill(side);
        }
        draw
    }

    pub fn attr(&mut self, attr: &Attr, earlier: &Attrs) -> AttrValue {
        if let Some(default) = attr.default_value().filter(|_| self.rng.random_bool(0.7)) {
            return default;
        }
        if !attr.is_list() {
            return self.attr_item(attr, earlier);
        }
        let length = if attr.kind() == "int" && self.rng.random_bool(0.8) {
            self.base.len()
        } else {
            self.rng.random_range(0..4)
        };
        let mut items: Vec<_> = (0..length).map(|_| self.attr_item(attr, earlier)).collect();
        // Strides and windows are 1 along the batch and the channels.
        if let ([first, .., last], true) = (&mut items[..], attr.kind() == "int" && self.rng.random_bool(0.9)) {
            (*first, *last) = (1.into(), 1.into());
        }
        AttrValue::List(items)
    }

    fn attr_item(&mut self, attr: &Attr, earlier: &Attrs) -> AttrValue {
        match (attr.kind(), attr.allowed_dtypes(), attr.choices()) {
            (_, Some(allowed), _) => {
                let usable = allowed.iter().filter(is_drawable);
                let repeated =
                    earlier.iter().find_map(|(_, value)| usable_dtype(value).filter(|&dtype| allowed.contains(dtype)));
                repeated
                    .filter(|_| self.rng.random())
                    .or(usable.choose(&mut self.rng))
                    .unwrap_or(DType::Resource)
                    .into()
            }
            (_, _, Some(choices)) => (*choices.choose(&mut self.rng).unwrap()).into(),
            ("int", ..) => self.integer().into(),
            ("float", ..) => (self.float() as f32).into(),
            ("bool", ..) => self.rng.random::<bool>().into(),
            ("string", ..) => self.word().into(),
            ("shape", ..) => {
                let shape = self.shape();
                self.blurred(&shape).into()
            }
            _ => self.tensor(DType::F32).into(),
        }
    }

    pub fn tensor(&mut self, dtype: DType) -> Tensor {
        let rank = self.base.len();
        let shape = match self.rng.random_range(0..10) {
            0..=2 if dtype.is_integer() => [rank].into(),
            3 if dtype.is_integer() => [[rank, 2], [2, rank], [1, rank]].choose(&mut self.rng).copied().unwrap().into(),
            _ => self.shape(),
        };
        self.tensor_of(dtype, shape)
    }

    pub fn tensor_of(&mut self, dtype: DType, shape: Shape) -> Tensor {
        let count = shape.element_count().unwrap();
        match dtype {
            DType::Bool => Tensor::build(shape, |cells: &mut [bool]| cells.fill_with(|| self.rng.random())),
            DType::String => Tensor::build(shape, |cells: &mut [Bytes]| cells.fill_with(|| self.word())),
            _ if dtype.is_float() => {
                Tensor::build(shape, |cells| cells.fill_with(|| self.float())).unwrap().convert(dtype)
            }
            _ => {
                let width = dtype.width().unwrap();
                let bytes: Vec<u8> =
                    (0..count).flat_map(|_| self.integer().to_le_bytes().into_iter().cycle().take(width)).collect();
                Tensor::from_bytes(dtype, shape, &bytes)
            }
        }
        .unwrap()
    }

    pub fn shape(&mut self) -> Shape {
        let cut = self.rng.random_range(0..=self.base.len());
        match self.rng.random_range(0..12) {
            0..=4 => self.base.clone().into(),
            5..=7 => Shape::SCALAR,
            8 => self.base[..cut.min(1)].into(),
            9 => self.base[cut..].into(),
            10 => self.base[..cut].into(),
            _ => self.sizes().into(),
        }
    }

    /// The shape with some of it forgotten.
    pub fn blurred(&mut self, shape: &Shape) -> PartialShape {
        match self.rng.random_range(0..4) {
            0 => PartialShape::UNKNOWN,
            1 => PartialShape::new(shape.iter().map(|&size| self.rng.random::<bool>().then_some(size))),
            _ => shape.into(),
        }
    }

    fn sizes(&mut self) -> Vec<usize> {
        let (rank, least) =
            (*[0, 1, 1, 2, 2, 2, 3, 4, 4, 5].choose(&mut self.rng).unwrap(), usize::from(!self.is_wild));
        (0..rank).map(|_| self.rng.random_range(least..4)).collect()
    }

    fn integer(&mut self) -> i64 {
        match self.rng.random_range(0..8) {
            _ if !self.is_wild => *[0, 1, 1, 1, 2, 2, 3].choose(&mut self.rng).unwrap(),
            0 => *EXTREMES.choose(&mut self.rng).unwrap(),
            _ => self.rng.random_range(-2..5),
        }
    }

    fn float(&mut self) -> f64 {
        match self.rng.random_range(0..8) {
            _ if !self.is_wild => self.rng.random_range(0.1..1.0),
            0 => *[f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, 1e30, -1e30].choose(&mut self.rng).unwrap(),
            _ => self.rng.random_range(-3.0..3.0),
        }
    }

    fn word(&mut self) -> Bytes {
        Bytes::from_static(WORDS.choose(&mut self.rng).unwrap())
    }
}

fn is_drawable(dtype: &DType) -> bool {
    !matches!(dtype, DType::Resource | DType::Variant)
}

fn usable_dtype(value: &AttrValue) -> Option<DType> {
    if let AttrValue::DType(dtype) = value { Some(*dtype).filter(is_drawable) } else { None }
}
