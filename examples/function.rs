//! Traced functions: `cargo run --release --example function`.

use std::time::Instant;

use tensorweir::prelude::*;
use tensorweir::{Function, Result, TensorSpec, run_functions_eagerly};

fn retracing() -> Result<()> {
    let double = Function::new("double", |_, x| {
        println!("  tracing with {:?}", x[0].shape());
        Ok(vec![x[0] + x[0]])
    });
    println!("Each new type or shape is traced once:");
    for input in [Tensor::from(1), 2.into(), 1.5.into(), [1, 2].into(), "ab".into()] {
        println!("  double({input}) = {}", double.call(std::slice::from_ref(&input))?[0]);
    }
    double.traces().iter().for_each(|trace| println!("  {trace}"));
    Ok(())
}

fn mean_squared_error() -> Result<()> {
    let vectors = vec![TensorSpec::new(DType::I32, [-1]); 2];
    let mse = Function::new("mse", |_, x| {
        let squares = ops::square(x[0] - x[1]);
        if let Ok(value) = squares.value() {
            println!("  the squares are {value}");
        }
        Ok(vec![ops::mean(squares)])
    })
    .signature(vectors);
    let inputs = [[1, 0, 4, 4, 7].into(), [3, 6, 3, 0, 6].into()];
    println!("A declared signature serves every length:\n  mse = {}", mse.call(&inputs)?[0]);
    println!("Run eagerly, the same closure can look at its values:");
    run_functions_eagerly(true);
    println!("  mse = {}", mse.call(&inputs)?[0]);
    run_functions_eagerly(false);
    Ok(())
}

fn power(calls: u32) -> Result<()> {
    let power = Function::with_argument("power", |g, x, &exponent: &u32| {
        Ok(vec![(0..exponent).fold(ops::eye::<i32>(g, 10), |product, _| ops::matmul(x[0], product))])
    });
    let x = [Tensor::from_vec([10, 10], (0..100).map(|cell| cell * 7 % 3 - 1).collect())?];
    println!("power(x, 100) on a 10x10 int32 matrix:");
    let expected = power.call_with(&x, &100)?;
    for (mode, is_eager) in [("eager", true), ("traced", false)] {
        run_functions_eagerly(is_eager);
        let began = Instant::now();
        for _ in 0..calls {
            assert_eq!(power.call_with(&x, &100)?, expected);
        }
        println!("  {mode}: {:.1?} a call", began.elapsed() / calls);
    }
    Ok(())
}

fn main() -> Result<()> {
    retracing()?;
    mean_squared_error()?;
    power(1000)
}

#[test]
fn the_switch_makes_every_call_eager() -> Result<()> {
    let is_eager = Function::new("is_eager", |g, _| Ok(vec![g.constant(g.is_eager())]));
    for eagerly in [true, false] {
        run_functions_eagerly(eagerly);
        assert_eq!(is_eager.call(&[])?, [eagerly.into()]);
    }
    retracing().and(mean_squared_error()).and(power(1))
}
