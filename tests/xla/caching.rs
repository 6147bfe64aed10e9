//! When XLA compiles, and when it need not.

use super::*;

#[test]
#[ignore = "needs the CPU plugin"]
fn each_shape_compiles_once_and_many_get_a_warning() -> Result<()> {
    let g = tensorweir::graph();
    let x = g.placeholder::<f32>("x", [-1]);
    let (y, session, report) = (x * 0.125 - 77, Session::with_options(&g, &jit())?, Report::new());
    for size in (1..=9).chain(1..=9) {
        session.run_with(&RunOptions::new().reported_to(&report), &[x.feed(vec![8f32; size])], y)?;
    }
    assert_eq!((report.launches(), report.compilations()), (18, 9));
    assert!(
        report.warnings().len() == 1 && report.warnings()[0].contains("went from float32[7] to float32[8]"),
        "{:?}",
        report.warnings()
    );
    assert_eq!(reported(&Session::with_options(&g, &jit())?, &[x.feed([0f32])], y)?.1.compilations(), 0);
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn a_fed_shape_is_part_of_the_key_but_other_feeds_are_not() -> Result<()> {
    let g = tensorweir::graph();
    let (rows, x) = (g.placeholder::<i32>("rows", []), g.placeholder::<i32>("x", []));
    let (y, session) = (ops::fill(&g, ops::stack(&[rows * 2], 0), x - 55), Session::with_options(&g, &jit())?);
    for (count, value, compilations) in [(1, 56, 1), (2, 56, 1), (1, 57, 0)] {
        let (found, report) = reported(&session, &[rows.feed(count), x.feed(value)], y)?;
        assert_eq!(
            (found, report.compilations(), report.launches()),
            (vec![value - 55; count as usize * 2].into(), compilations, 1)
        );
    }
    Ok(())
}

#[test]
#[ignore = "needs the CPU plugin"]
fn the_cache_on_disk_outlives_a_session_and_survives_damage() -> Result<()> {
    let (g, folder) = (tensorweir::graph(), tempfile::tempdir().unwrap());
    let (x, total) = (g.placeholder::<f32>("x", [2]), g.variable("total", [0f32; 2]));
    let step = total.assign_add(x * 33);
    let counts = || {
        let session = Session::with_options(&g, &jit().compile_cache(folder.path()))?;
        session.run(&[], g.initializer())?;
        let ((), report) = reported(&session, &[x.feed([1f32, 2.0])], step)?;
        assert_eq!(session.run(&[x.feed([1f32, 0.0])], (total, step))?.0, [66f32; 2].into());
        Ok::<_, tensorweir::Error>((report.compilations(), report.loads()))
    };
    assert_eq!([counts()?, counts()?], [(1, 0), (0, 1)]);
    for file in std::fs::read_dir(folder.path()).unwrap() {
        std::fs::File::options().write(true).open(file.unwrap().path()).unwrap().set_len(100).unwrap();
    }
    assert_eq!([counts()?, counts()?], [(1, 0), (0, 1)]);
    Ok(())
}
