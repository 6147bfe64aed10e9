use tensorweir::lookup::{self, Field, Table};
use tensorweir::prelude::*;
use tensorweir::{Bytes, Code};

use crate::gradient_check::GradientCheck;

pub fn gradient_cases(_: &mut GradientCheck) {}

/// What a table gives for `keys` once it is initialized.
fn looked_up(keys: impl Into<Tensor>, build: impl for<'g> FnOnce(&'g Graph) -> Table<'g>) -> Result<Tensor, Code> {
    let g = tensorweir::graph();
    let (values, session) = (build(&g).lookup(keys.into()), Session::new(&g).unwrap());
    assert_eq!(session.run(&[], values).unwrap_err().code(), Code::FailedPrecondition);
    let initialize = || session.run(&[], lookup::tables_initializer(&g));
    initialize().and_then(|_| initialize()).and_then(|_| session.run(&[], values)).map_err(|error| error.code())
}

#[test]
fn a_static_table_maps_keys_to_values() {
    assert_eq!(
        looked_up([["b", "c"]], |g| lookup::static_table(g, ["a", "b", "a"], [1, 2, 1], -1)),
        Ok([[2, -1]].into())
    );
    assert_eq!(looked_up(5, |g| lookup::static_table(g, [5_i64], ["five"], "?")), Ok("five".into()));
    assert_eq!(looked_up("a", |g| lookup::static_table(g, ["a", "a"], [1, 2], 0)), Err(Code::FailedPrecondition));
    assert_eq!(looked_up("a", |g| lookup::static_table(g, ["a"], [1, 2], 0)), Err(Code::InvalidArgument));
}

#[test]
fn a_table_is_read_from_a_file() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("words.txt");
    let read = |key, value| {
        looked_up(["b", "b\t7"], |g| lookup::text_file_table::<Bytes>(g, path.to_str().unwrap(), key, value, -1_i64))
    };
    assert_eq!(read(Field::WholeLine, Field::LineNumber), Err(Code::NotFound));
    std::fs::write(&path, "a\t5\r\nb\t7\n").unwrap();
    assert_eq!(read(Field::WholeLine, Field::LineNumber), Ok([-1_i64, 1].into()));
    assert_eq!(read(Field::Column(0), Field::Column(1)), Ok([7_i64, -1].into()));
    assert_eq!(read(Field::Column(0), Field::Column(2)), Err(Code::InvalidArgument));
    assert_eq!(read(Field::Column(1), Field::Column(0)), Err(Code::InvalidArgument));
}

#[test]
fn a_mutable_table_follows_its_changes() {
    let g = tensorweir::graph();
    let (table, session) = (lookup::mutable_table::<i64>(&g, [0.0, 0.5]), Session::new(&g).unwrap());
    session.run(&[], table.insert([1, 2, 1], [[9, 9], [2, 2], [1, 1]])).unwrap();
    session.run(&[], table.remove([2, 3])).unwrap();
    assert_eq!(session.run(&[], table.lookup([1, 2])).unwrap(), [[1.0, 1.0], [0.0, 0.5]].into());
    session.run(&[], table.insert([4, 5, 6], [[4, 4], [5, 5], [6, 6]])).unwrap();
    let (keys, values) = table.export();
    let results = session.run(&[], &vec![table.size(), keys, values]).unwrap();
    assert_eq!(results, [4_i64.into(), [1_i64, 4, 5, 6].into(), [[1.0; 2], [4.0; 2], [5.0; 2], [6.0; 2]].into()]);
    let wrong = g.node_of("LookupTableRemoveV2").input(table.handle()).input("text").operation();
    assert_eq!(session.run(&[], wrong).unwrap_err().code(), Code::InvalidArgument);
}
